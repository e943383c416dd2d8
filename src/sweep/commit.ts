// Writes a sweep's findings into the store. It runs under the lock, on leases that were judged outside it.
import type { LeaseRecord } from "../core/lease.ts";
import { doubtAbout } from "../rules/due.ts";
import { isLost } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import { isReclaimable } from "../rules/verdict.ts";
import { claimLease, recordLease, relinkLease, removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { noteFreed } from "../store/notes.ts";
import { isUnchanged } from "../store/store.ts";
import type { LockedStore } from "../store/transaction.ts";
import { changeStore, dropChanged, inBatches, type Sweep } from "./hold.ts";
import { mayAdopt, writeNote } from "./note.ts";
import { logChanges } from "./report.ts";

const recordOf = ({ view }: Sweep, judgement: Judgement): LeaseRecord => ({
  ...judgement.record,
  doubt: doubtAbout(judgement, view),
});

function remove({ ledger, session }: Sweep, store: LockedStore, judgement: Judgement): void {
  const { address, lease, record, verdict, action } = judgement;
  const event = leaseEvent("reclaim", address, lease, record.pod);
  if (!isLost(judgement)) removeLease(store, address);
  if (action.kind === "free" && isReclaimable(verdict)) {
    store.events.push({ ...event, cause: verdict.cause, reason: verdict.reason });
  } else if (!isLost(judgement)) {
    noteFreed(store, address, session.host.uptime());
    store.events.push({ ...event, event: "release", reason: "another program deleted its file" });
  }
  ledger.note(judgement, action.kind === "free" ? "freed" : "forgotten");
}

function restore(sweep: Sweep, store: LockedStore, judgement: Judgement): void {
  const { address, lease, record, verdict } = judgement;
  const isBack = (lease.record ? relinkLease : claimLease)(store, address, recordOf(sweep, judgement));
  if (isBack) store.events.push({ ...leaseEvent("restore", address, lease, record.pod), reason: verdict.reason });
  sweep.ledger.note(judgement, isBack ? "restored" : "changed");
}

/** Undefined when the record has no news. A deleted lease that is hidden gets none, so that a wider view looks at once. */
function newRecordOf(sweep: Sweep, judgement: Judgement): LeaseRecord | undefined {
  const { lease, fileState } = judgement;
  const isRecordable = lease.file
    ? !lease.file.problem
    : lease.record && fileState !== "hidden" && fileState !== "silent";
  const record = isRecordable ? recordOf(sweep, { ...judgement, action: { kind: "keep" } }) : undefined;
  return JSON.stringify(record) === JSON.stringify(lease.record) ? undefined : record;
}

/** Puts back the leases that are in use, and records what was learnt of the others. */
export async function keepLeases(sweep: Sweep, leases: readonly Judgement[]): Promise<void> {
  const { ledger } = sweep;
  const adopts = mayAdopt(sweep);
  const keep = (store: LockedStore, judgement: Judgement): void => {
    if (!isUnchanged(store, judgement.lease)) return ledger.note(judgement, "changed");
    try {
      if (judgement.fileState === "in-use") return restore(sweep, store, judgement);
    } catch (error) {
      ledger.fail([judgement], "put its file back", error);
    }
    const record = adopts ? newRecordOf(sweep, judgement) : undefined;
    try {
      if (record) recordLease(store, judgement.lease, record);
    } catch (error) {
      // A lease that cannot be recorded is still a lease.
      ledger.warn(judgement, "record it", error);
    }
  };
  const withNews = leases.filter((each) => each.fileState === "in-use" || (adopts && newRecordOf(sweep, each)));
  for (const batch of inBatches(withNews)) {
    await changeStore(sweep, (store) => batch.forEach((judgement) => keep(store, judgement)));
    logChanges(sweep, batch);
  }
}

/** Frees the leases, or lets their deletion stand, as their actions say. */
export async function removeLeases(sweep: Sweep, leases: readonly Judgement[]): Promise<void> {
  const changesStore = (each: Judgement): boolean => !isLost(each) || each.action.kind === "free";
  for (const batch of inBatches(sweep.ledger.open(leases).filter(changesStore))) {
    await changeStore(sweep, (store) => {
      for (const judgement of dropChanged(sweep, store, batch)) {
        try {
          if (!sweep.ledger.obstacleTo(judgement)) remove(sweep, store, judgement);
        } catch (error) {
          sweep.ledger.fail([judgement], "remove its file", error);
        }
      }
      // The note may list a fenced ghost's address as in use.
      if (batch.some(({ verdict }) => verdict.state === "ghost")) writeNote(sweep, store, { isUnfinished: true });
    });
    logChanges(sweep, batch);
  }
}
