// Writes a sweep's findings into the store. Runs under the lock, on leases that were judged outside it.
import { messageOf } from "../core/errors.ts";
import type { LeaseRecord } from "../core/lease.ts";
import { bestEffort } from "../host/files.ts";
import { isReclaimable } from "../rules/verdict.ts";
import { claimLease, recordLease, relinkLease, removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { LockLost } from "../store/lock/lock.ts";
import { noteFreed } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import { isUnchanged } from "../store/store.ts";
import type { LockedStore } from "../store/transaction.ts";
import { isLost, sandboxKeyOf, type Assessment, type Judgement } from "./judge.ts";
import type { Order, Outcome } from "./outcome.ts";
import { removeRuntimeFiles } from "./teardown.ts";

/** How long a lease in doubt is left alone, so that it does not make every ADD thorough. */
export const SECOND_LOOK_SECONDS = 60;

function withDoubt({ host, network }: Session, { record, verdict, isPresent }: Judgement): LeaseRecord {
  const hadSandbox = isPresent.seen === "yes";
  const isStarting = "isStarting" in verdict || (verdict.state === "ghost" && verdict.when === "request");
  const isSure =
    verdict.state === "unwatched" ||
    (record.origin === "seen" && isPresent.seen === "no") ||
    (verdict.state === "alive" && hadSandbox && !isStarting);
  if (isSure) return { ...record, doubt: undefined };
  const until = isStarting ? record.uptime + network.gracePeriod : host.uptime() + SECOND_LOOK_SECONDS;
  return { ...record, doubt: { boot: host.identity().boot, until, hadSandbox } };
}

export interface Settlement {
  readonly assessment: Assessment;
  /** By sandbox: why one that was to be freed or cleared could not be. */
  readonly problems: Map<string, string>;
  /** The wall-clock time at which the sweep began. */
  readonly began: number;
  readonly mayAdopt: boolean;
}

class Settling {
  private readonly session: Session;
  private readonly store: LockedStore;
  private readonly terms: Settlement;
  private readonly going: ReadonlySet<Judgement>;

  constructor(store: LockedStore, orders: readonly Order[], terms: Settlement) {
    this.session = terms.assessment.session;
    this.store = store;
    this.terms = terms;
    this.going = new Set(orders.filter(({ action }) => action.kind === "free").map(({ judgement }) => judgement));
  }

  carryOut({ judgement, action }: Order): Outcome[] {
    // A lost lease has no file or record to remove, so whoever has its address now does not matter to that.
    const isIntact = isUnchanged(this.store, judgement.lease);
    const problem = (): string | undefined => this.terms.problems.get(sandboxKeyOf(judgement));
    if (action.kind === "forget" || action.kind === "clear") {
      if (action.kind === "clear" && problem() === undefined && (isIntact || isLost(judgement))) {
        this.attempt(judgement, () => this.removeFiles(judgement));
      }
      if (isIntact && !isLost(judgement)) this.forget(judgement);
      return [];
    }
    if (action.kind === "free" && problem() === undefined && (isIntact || isLost(judgement))) {
      if (this.attempt(judgement, () => this.free(judgement))) {
        return [{ ...judgement, action: "freed", obstacle: undefined }];
      }
    }
    if (!isIntact) return [];
    const hasFailed = action.kind === "free";
    const kept = { ...judgement, obstacle: hasFailed ? problem() : action.obstacle, hasFailed };
    if (judgement.standing === "in-use") {
      return this.attempt(judgement, () => this.restore(judgement)) ? [{ ...kept, action: "restored" }] : [];
    }
    const { lease } = judgement;
    // A lease that cannot be recorded is still a lease.
    if (this.terms.mayAdopt && lease.file && !lease.file.problem) {
      bestEffort(() => recordLease(this.store, lease, withDoubt(this.session, judgement)));
    }
    return [{ ...kept, action: "kept" }];
  }

  /** One lease's trouble is that sandbox's alone. */
  private attempt(judgement: Judgement, change: () => boolean): boolean {
    try {
      return change();
    } catch (error) {
      if (error instanceof LockLost) throw error;
      this.terms.problems.set(sandboxKeyOf(judgement), `its files cannot be changed: ${messageOf(error)}`);
      return false;
    }
  }

  private removeFiles(judgement: Judgement): true {
    removeRuntimeFiles(this.terms.assessment, judgement, this.going, this.terms.began);
    return true;
  }

  private forget({ lease }: Judgement): void {
    const { store, session } = this;
    removeLease(store, lease.address);
    noteFreed(store, lease.address, session.host.uptime());
    store.events.push({
      ...leaseEvent("release", lease.address, lease, lease.record?.pod),
      reason: "another program deleted its file",
    });
  }

  private free(judgement: Judgement): true {
    const { lease, record, verdict } = judgement;
    this.removeFiles(judgement);
    if (!isLost(judgement)) removeLease(this.store, lease.address);
    const cause = isReclaimable(verdict) ? verdict.cause : undefined;
    this.store.events.push({
      ...leaseEvent("reclaim", lease.address, lease, record.pod),
      cause,
      reason: verdict.reason,
    });
    return true;
  }

  private restore(judgement: Judgement): boolean {
    const { lease, record, verdict } = judgement;
    if (!(lease.record ? relinkLease : claimLease)(this.store, lease.address, withDoubt(this.session, judgement))) {
      return false;
    }
    this.store.events.push({ ...leaseEvent("restore", lease.address, lease, record.pod), reason: verdict.reason });
    return true;
  }
}

export function settle(store: LockedStore, orders: readonly Order[], terms: Settlement): Outcome[] {
  const settling = new Settling(store, orders, terms);
  return orders.flatMap((order) => settling.carryOut(order));
}
