// The two sweeps that an ADD can ask for.
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { isRuntimeId } from "../core/lease.ts";
import { monotonicSeconds } from "../host/clock.ts";
import { bestEffort } from "../host/files.ts";
import type { Occasion } from "../rules/action.ts";
import { awaitRelease, Deadline } from "../store/lock/lock.ts";
import { ofBoot, readSweepNote, type SweepNote } from "../store/notes.ts";
import type { Attachment, Session } from "../store/session.ts";
import { readStore, type Store } from "../store/store.ts";
import { withStore, type LockedStore } from "../store/transaction.ts";
import { Budget } from "./budget.ts";
import { needsThoroughSweep } from "./quick-look.ts";
import { needsInventory } from "./snapshot.ts";
import { beginSweep, finishSweep, type SweepOptions, type SweepReport } from "./sweep.ts";

/** Stop if something deletes the lease directory again and again, such as a cron job. */
const MOST_INVENTORIES = 3;
/** A `lockTimeout` of 0 means not to wait for locks. It still leaves a shortage the time to sweep. */
const SHORTEST_SHORTAGE_SECONDS = 3;
const SERVED_CHECK_SECONDS = 0.2;

/** What the sweeps so far have left an ADD to go by. */
export interface Knowledge {
  /** Of this boot. */
  readonly note: SweepNote | undefined;
  /** An address that has no lease may be in use all the same. */
  readonly isInDoubt: boolean;
}

export function knowledgeOf(
  { host }: Session,
  store: Store,
): Knowledge & { anyNote: SweepNote | undefined; lacksInventory: boolean } {
  const anyNote = readSweepNote(store);
  const note = ofBoot(anyNote, host.identity().boot);
  const lacksInventory = needsInventory(store, anyNote);
  return { anyNote, note, lacksInventory, isInDoubt: lacksInventory || note?.isUnsettled === true };
}

function optionsFor({ network }: Session, attachment: Attachment, occasion: Occasion, budget: Budget): SweepOptions {
  const caller = { kind: "add", hasRuntimeId: isRuntimeId(attachment.containerId) } as const;
  return { caller, occasion, mode: network.reclaim, attachment, cniPath: attachment.cniPath, budget };
}

export interface Claimant<Result> {
  readonly attachment: Attachment;
  /** Whether the ADD would get its addresses from this store. */
  canBeServed(store: Store, knowledge: Knowledge): boolean;
  claim(store: LockedStore, knowledge: Knowledge): Result;
}

/**
 * Claims, after a routine sweep if the quick look calls for one. The sweep is best effort: whatever goes wrong in it is a
 * warning, and the budget bounds it. An ADD that would be refused skips it, since a sweep for the shortage follows.
 */
export async function tidyUpAndClaim<Result>(
  session: Session,
  budget: Budget,
  claimant: Claimant<Result>,
): Promise<Result> {
  const { paths, deadline, log } = session;
  const options = optionsFor(session, claimant.attachment, "routine", budget);
  let [hasSwept, triesLeft] = [false, MOST_INVENTORIES];
  const giveUp = (error: unknown): undefined => {
    log(`cannot tidy up ${session.network.name}: ${messageOf(error)}`);
    triesLeft = 0;
  };
  const choreIn = (
    store: LockedStore,
    knowledge: ReturnType<typeof knowledgeOf>,
  ): (() => Promise<void>) | undefined => {
    const { anyNote, lacksInventory } = knowledge;
    if (triesLeft-- <= 0 || budget.secondsLeft("look") <= 0) return undefined;
    const isNeeded =
      !anyNote || lacksInventory || (!hasSwept && needsThoroughSweep(session, store, anyNote, claimant.attachment));
    if (!isNeeded || !claimant.canBeServed(store, knowledge)) return undefined;
    const sweep = beginSweep(session, store, options);
    hasSwept ||= sweep !== undefined;
    if (sweep) return () => finishSweep(session, sweep, options, () => undefined);
    // Another call sweeps. Only its inventory is worth waiting for.
    return lacksInventory ? () => awaitRelease(paths.sweepLock, new Deadline(budget.secondsLeft("ask"))) : undefined;
  };
  for (;;) {
    const step = await withStore(paths, deadline, (store) => {
      const knowledge = knowledgeOf(session, store);
      let chore: ReturnType<typeof choreIn>;
      try {
        chore = choreIn(store, knowledge);
      } catch (error) {
        giveUp(error);
      }
      return chore ? { chore } : { result: claimant.claim(store, knowledge) };
    });
    if (!step.chore) return step.result;
    await budget.spend(step.chore).catch(giveUp);
  }
}

export interface Shortage<Result> extends Omit<Claimant<Result>, "claim"> {
  readonly of: SweepOptions["shortageOf"];
  /** With a report, after this call's own sweep. It returns undefined to have a sweep made. */
  claim(store: LockedStore, knowledge: Knowledge, report?: SweepReport): Result | undefined;
}

/** The check reads the whole store, so it is made only a few times a second. */
function servedTest(
  session: Session,
  shortage: Shortage<unknown>,
  freed: ReadonlySet<string>,
  mayLackInventory: () => boolean,
): () => boolean {
  let [checkedAt, isServed] = [-Infinity, false];
  const check = (): boolean => {
    const store = readStore(session.paths);
    const knowledge = knowledgeOf(session, store);
    for (const address of freed) {
      store.leased.delete(address);
      store.journal.delete(address);
    }
    return (!knowledge.lacksInventory || mayLackInventory()) && shortage.canBeServed(store, knowledge);
  };
  return () => {
    if (monotonicSeconds() - checkedAt > SERVED_CHECK_SECONDS) {
      [checkedAt, isServed] = [monotonicSeconds(), bestEffort(check) ?? false];
    }
    return isServed;
  };
}

/** Goes on until `lockTimeout`, but past the routine budget only while the ADD cannot be served. */
export function shortageBudget({ network }: Session, isServed: (step: string) => boolean = () => false): Budget {
  const extra = Math.max(network.lockTimeout, SHORTEST_SHORTAGE_SECONDS) - 1.5;
  return new Budget((step, overtime) => (step === "lock" || overtime < extra) && !isServed(step));
}

/** A "no" stands only after a thorough sweep. */
export async function sweepForShortage<Result>(session: Session, shortage: Shortage<Result>): Promise<Result> {
  const { paths, deadline } = session;
  const { attachment } = shortage;
  const isServedAlready = servedTest(session, shortage, new Set(), () => false);
  for (let inventories = 0; inventories < MOST_INVENTORIES;) {
    const cleared = new Set<string>();
    const isServedByCleared = servedTest(session, shortage, cleared, () => cleared.size > 0);
    const budget = shortageBudget(session, (step) => (step === "lock" ? isServedAlready() : isServedByCleared()));
    // An ADD that cannot be watched itself does not get to act on the weaker evidence.
    const occasion = attachment.sandbox.kind === "vm" ? "routine" : "shortage";
    const options = {
      ...optionsFor(session, attachment, occasion, budget),
      shortageOf: shortage.of,
      onCleared: (address: string) => cleared.add(address),
    };
    const claimIn = (store: LockedStore, report?: SweepReport): Result | undefined => {
      const knowledge = knowledgeOf(session, store);
      return knowledge.lacksInventory ? undefined : shortage.claim(store, knowledge, report);
    };
    const { result, sweep } = await withStore(paths, deadline, (store) => {
      const early = claimIn(store);
      return { result: early, sweep: early === undefined ? beginSweep(session, store, options) : undefined };
    });
    const outcome = sweep ? await budget.spend(() => finishSweep(session, sweep, options, claimIn)) : result;
    if (outcome !== undefined) return outcome;
    if (sweep) inventories++;
    else await awaitRelease(paths.sweepLock, deadline, isServedAlready);
  }
  throw new Failure(ErrorCode.tryAgain, `${paths.leases} keeps being deleted`);
}
