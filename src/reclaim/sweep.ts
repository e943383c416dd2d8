// The thorough sweep: read the leases; collect, judge and fence outside the store's lock; then free under it.
import { errnoOf, ErrorCode, toFailure, type Failure } from "../core/errors.ts";
import type { Policy } from "../rules/action.ts";
import { beginAnchoring, finishAnchoring } from "../store/anchor.ts";
import { tidyRecords } from "../store/changes.ts";
import { makeLeaseDirectory } from "../store/lease-files.ts";
import { takeHostLocalLock } from "../store/lock/host-local-lock.ts";
import { awaitRelease, tryLock, type Lock } from "../store/lock/lock.ts";
import { writeSweepNote, type SweepNote } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import { withStore, type LockedStore } from "../store/transaction.ts";
import { Budget } from "./budget.ts";
import type { Errand } from "./collect/collect.ts";
import { fenceGhosts, type Fencing } from "./fence.ts";
import { settle } from "./free.ts";
import { assess, sandboxKeyOf, within, type Assessment, type Judgement } from "./judge.ts";
import { ordersFor, type Order, type Outcome } from "./outcome.ts";
import { takeSnapshot, type Snapshot } from "./snapshot.ts";
import { logOutcomes } from "./sweep-log.ts";
import { inUseAfter, noteAfter } from "./sweep-note.ts";
import { clearTraces, type TeardownOptions } from "./teardown.ts";

export interface Sweep {
  readonly snapshot: Snapshot;
  readonly lock: Lock;
  /** By the uptime clock, and by the wall clock. */
  readonly began: number;
  readonly beganAt: number;
  readonly isAnchoring: boolean;
}

export interface SweepOptions extends Errand, Policy, TeardownOptions {
  readonly budget?: Budget;
  readonly onProgress?: (step: string) => void;
}

export interface SweepReport {
  readonly began: number;
  readonly outcomes: readonly Outcome[];
  readonly inUse: SweepNote["inUse"];
  readonly problem: string | undefined;
  /** host-local's lock is busy, or its disk fails. That must not pass for a full range. */
  readonly lockFailure: Failure | undefined;
}

/** Undefined while another call sweeps. */
export function beginSweep(session: Session, store: LockedStore, { caller, attachment }: Errand): Sweep | undefined {
  const lock = tryLock(session.paths.sweepLock);
  if (!lock) return undefined;
  try {
    const snapshot = takeSnapshot(session, store, attachment);
    // A command may not know the ranges, so the inventory that counts is an ADD's.
    const isAnchoring = caller.kind === "add" && snapshot.isDirectoryUnknown;
    makeLeaseDirectory(session.paths);
    if (isAnchoring) beginAnchoring(session.paths);
    return { snapshot, lock, began: session.host.uptime(), beganAt: Date.now(), isAnchoring };
  } catch (error) {
    lock.release();
    throw error;
  }
}

const ordered = (orders: readonly Order[], kind: Order["action"]["kind"], { problems }: Fencing): Judgement[] =>
  orders
    .filter(({ action, judgement }) => action.kind === kind && !problems.has(sandboxKeyOf(judgement)))
    .map(({ judgement }) => judgement);

async function fence(fencing: Fencing, orders: readonly Order[], options: SweepOptions): Promise<void> {
  // These are forgotten whatever comes of their teardown, so no ADD has to wait for it.
  for (const { address, lease } of [...ordered(orders, "forget", fencing), ...ordered(orders, "clear", fencing)]) {
    if (lease.record) options.onCleared?.(address);
  }
  const targets = ordered(orders, "free", fencing);
  if (targets.length > 0) options.onProgress?.(`fencing ${targets.length} of them`);
  const ghosts = targets.filter(({ verdict }) => verdict.state === "ghost");
  if (ghosts.length > 0) await fenceGhosts(fencing, ghosts);
  await clearTraces(fencing, [...ordered(orders, "free", fencing), ...ordered(orders, "clear", fencing)], options);
}

/** Taken only if a file is to go. */
async function lockOutHostLocal(
  { paths, deadline }: Session,
  fencing: Fencing,
  orders: readonly Order[],
  budget: Budget,
): Promise<{ unlock?: () => void; failure?: Failure }> {
  const onDisk = ordered(orders, "free", fencing).filter(({ lease }) => lease.file);
  if (onDisk.length === 0) return {};
  try {
    return { unlock: await takeHostLocalLock(paths, { seconds: deadline.left, isOver: budget.isOver("lock") }) };
  } catch (error) {
    const failure = toFailure(error);
    for (const target of onDisk) {
      fencing.problems.set(sandboxKeyOf(target), `cannot take host-local's lock: ${failure.message}`);
    }
    return failure.code === ErrorCode.tryAgain || errnoOf(error) !== undefined ? { failure } : {};
  }
}

function writeFindings(
  store: LockedStore,
  sweep: Sweep,
  fencing: Fencing,
  orders: readonly Order[],
  isCutShort: boolean,
): Outcome[] {
  const { assessment, problems } = fencing;
  const { session, caller, problem, inventory } = assessment;
  sweep.lock.assertHeld();
  // An operator who may not be on the node does not get to say what the node is.
  const speaksForNode = caller.kind !== "operator" || problem === undefined;
  const outcomes = settle(store, orders, { assessment, problems, began: sweep.beganAt, mayAdopt: speaksForNode });
  if (speaksForNode) {
    writeSweepNote(store, noteAfter(store, assessment, outcomes, isCutShort));
    store.journal.flush(store.lock);
    if (sweep.isAnchoring) finishAnchoring(session.paths);
  }
  tidyRecords(store);
  if (inventory.problem !== undefined) {
    session.log(
      `cannot tell which addresses of ${session.network.name} are in use with no lease: ${inventory.problem}`,
    );
  }
  return outcomes;
}

/** `then` runs under the same hold of the lock, so that an ADD claims what it freed before anyone else can. */
export async function finishSweep<Result>(
  session: Session,
  sweep: Sweep,
  options: SweepOptions,
  then: (store: LockedStore, report: SweepReport) => Result,
): Promise<Result> {
  const { budget = Budget.unlimited(), occasion } = options;
  let held: { unlock?: () => void; failure?: Failure } = {};
  let outcomes: Outcome[] = [];
  try {
    options.onProgress?.(`judging ${sweep.snapshot.leases.length} leases`);
    const assessment: Assessment = await assess(session, sweep.snapshot, { ...options, budget });
    const orders = ordersFor(assessment, options);
    const fencing: Fencing = { host: within(session, budget, "fence").host, assessment, problems: new Map() };
    await fence(fencing, orders, options);
    [held] = await Promise.all([lockOutHostLocal(session, fencing, orders, budget), session.host.close()]);
    const isCutShort = occasion === "routine" && budget.hasCutOff;
    return await withStore(session.paths, session.deadline, (store) => {
      outcomes = writeFindings(store, sweep, fencing, orders, isCutShort);
      const inUse = inUseAfter(assessment, outcomes);
      return then(store, {
        began: sweep.began,
        outcomes,
        inUse,
        problem: assessment.problem,
        lockFailure: held.failure,
      });
    });
  } finally {
    held.unlock?.();
    sweep.lock.release();
    logOutcomes(session, outcomes, options);
    await session.host.close();
  }
}

/** For GC, STATUS and the command: waits its turn, then sweeps. */
export async function sweep(session: Session, options: SweepOptions): Promise<SweepReport> {
  for (;;) {
    const begun = await withStore(session.paths, session.deadline, (store) => beginSweep(session, store, options));
    if (begun) {
      const report = await finishSweep(session, begun, options, (_, found) => found);
      if (report.lockFailure) throw report.lockFailure;
      return report;
    }
    options.onProgress?.("waiting for another sweep");
    await awaitRelease(session.paths.sweepLock, session.deadline);
  }
}
