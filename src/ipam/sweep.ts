// The thorough sweep: read the leases, then judge and fence outside the store's lock, then free under it.
import type { ReclaimMode } from "../core/config.ts";
import { ErrorCode, toFailure } from "../core/errors.ts";
import type { Caller } from "../core/evidence.ts";
import { podName } from "../core/lease.ts";
import { isReclaimable } from "../core/verdict.ts";
import type { Occasion } from "../core/verdict.ts";
import { beginAnchoring, finishAnchoring, isKnownDirectory } from "../store/anchor.ts";
import { tidyRecords } from "../store/changes.ts";
import { takeHostLocalLock } from "../store/host-local-lock.ts";
import { awaitRelease, tryLock } from "../store/lock.ts";
import type { Lock } from "../store/lock.ts";
import { readCniPathNote, writeSweepNote } from "../store/notes.ts";
import type { SweepNote } from "../store/notes.ts";
import { withStore } from "../store/transaction.ts";
import type { LockedStore } from "../store/transaction.ts";
import { assess, takeSnapshot } from "./assess.ts";
import type { Assessment, Judgement, Snapshot } from "./assess.ts";
import { fence } from "./fence.ts";
import { askerKey } from "./quick-look.ts";
import type { Attachment, Session } from "./session.ts";
import { SECOND_LOOK_SECONDS, settle } from "./settle.ts";
import type { Outcome } from "./settle.ts";

const REMEMBERED_ASKERS = 4;

export interface Sweep extends Snapshot {
  readonly lock: Lock;
  readonly began: number;
  readonly isAnchoring: boolean;
  readonly cniPath: string | undefined;
}

export interface SweepOptions {
  readonly caller: Caller;
  readonly occasion: Occasion;
  readonly mode: ReclaimMode;
  readonly attachment?: Attachment;
  readonly cniPath?: string;
  readonly onProgress?: (step: string) => void;
}

export interface SweepReport {
  readonly outcomes: readonly Outcome[];
  readonly inUse: SweepNote["inUse"];
  readonly problem: string | undefined;
}

/** Undefined while another call sweeps. */
export function beginSweep(session: Session, store: LockedStore): Sweep | undefined {
  const lock = tryLock(session.paths.sweepLock);
  if (!lock) return undefined;
  try {
    const snapshot = takeSnapshot(store, session);
    const isAnchoring = snapshot.isInventory && (!snapshot.note || !isKnownDirectory(session.paths));
    if (isAnchoring) beginAnchoring(session.paths);
    return { ...snapshot, lock, began: session.host.uptime(), isAnchoring, cniPath: readCniPathNote(store) };
  } catch (error) {
    lock.release();
    throw error;
  }
}

/** Why the config or the occasion leaves a dead lease or a ghost where it is. */
export function policyObstacle(
  { lease, verdict }: Judgement,
  { mode, occasion }: Pick<SweepOptions, "mode" | "occasion">,
): string | undefined {
  // A dead lease whose file is gone already is not put back.
  if (!isReclaimable(verdict) || (!lease.file && verdict.state === "dead")) return undefined;
  if (verdict.when === "shortage" && occasion !== "shortage")
    return "it is freed when its grace period ends, or when an ADD would otherwise fail";
  if (verdict.when === "request" && occasion === "always")
    return "it is freed by sweep or GC, or when an ADD would otherwise fail";
  return mode === "on" ? undefined : `reclaim is "${mode}"`;
}

export function describeLease({ lease, record }: Judgement): string {
  const pod = podName(record.pod);
  return `${lease.address} (${pod === undefined ? "" : `pod ${pod}, `}container ${lease.containerId.slice(0, 80) || "unknown"})`;
}

function logOutcomes({ log, network }: Session, outcomes: readonly Outcome[], options: SweepOptions): void {
  for (const outcome of outcomes) {
    const { action, verdict, obstacle } = outcome;
    const subject = `${describeLease(outcome)} in ${network.name}: ${verdict.reason}`;
    const isOnlyHeldByMode =
      isReclaimable(verdict) && policyObstacle(outcome, { ...options, mode: "on" }) === undefined;
    if (action === "freed") log(`reclaimed ${subject}`);
    else if (action === "restored") log(`put back the deleted lease of ${subject}`);
    else if (isOnlyHeldByMode && options.mode === "dry-run") log(`dry-run: would reclaim ${subject}`);
    else if (isOnlyHeldByMode && options.mode === "on") log(`kept ${subject}; ${obstacle ?? ""}`);
    else if (verdict.state === "unknown" && options.mode !== "off") log(`kept ${subject}`);
  }
}

function noteSweep(
  session: Session,
  store: LockedStore,
  sweep: Sweep,
  assessment: Assessment,
  options: SweepOptions,
): void {
  const { node, inUse, problem, judgements } = assessment;
  // An operator who may not be on the node does not get to say what the node is.
  if (options.caller.kind === "operator" && problem !== undefined) return;
  const earlier = sweep.note?.node.boot === node.boot ? sweep.note : undefined;
  const asker = options.attachment && askerKey(options.attachment);
  const askers = [...new Set([asker ?? [], earlier?.askers ?? []].flat())].slice(0, REMEMBERED_ASKERS);
  const unrecordable = judgements
    .map(({ lease }) => lease.address)
    .filter((address) => store.leased.has(address) && !store.journal.has(address));
  const retryAt = problem === undefined ? undefined : session.host.uptime() + SECOND_LOOK_SECONDS;
  writeSweepNote(store, {
    node,
    askers,
    inUse,
    unrecordable,
    inventoryDue: sweep.isInventory ? retryAt : earlier?.inventoryDue,
  });
  store.journal.flush(store.lock);
  // Without the ranges, or from a command with an old config, the inventory is left to the next ADD.
  if (sweep.isAnchoring && options.caller.kind === "add") finishAnchoring(session.paths);
  if (sweep.isInventory && problem !== undefined)
    session.log(`the inventory of ${session.network.name} is incomplete: ${problem}`);
}

/** Fences what may be freed, and takes host-local's lock if any file is to go. */
async function prepareToFree(
  session: Session,
  sweep: Sweep,
  assessment: Assessment,
  options: SweepOptions,
): Promise<{ obstacles: Map<string, string>; unlock?: () => void }> {
  const obstacles = new Map<string, string>();
  const unobstructed = (): Judgement[] =>
    assessment.judgements.filter(({ lease, verdict }) => isReclaimable(verdict) && !obstacles.has(lease.address));
  for (const judgement of assessment.judgements) {
    const obstacle = policyObstacle(judgement, options);
    if (obstacle !== undefined) obstacles.set(judgement.lease.address, obstacle);
  }
  if (options.mode !== "on" || unobstructed().length === 0) return { obstacles };

  options.onProgress?.(`fencing ${unobstructed().length} of them`);
  const problems = await fence(session.host, assessment, unobstructed(), options.cniPath ?? sweep.cniPath);
  for (const [address, problem] of problems) obstacles.set(address, problem);
  const onDisk = unobstructed().filter(({ lease }) => lease.file);
  if (onDisk.length === 0) return { obstacles };
  const isUrgent = options.occasion !== "always";
  try {
    return { obstacles, unlock: await takeHostLocalLock(session.paths, isUrgent ? session.patience.left : 0) };
  } catch (error) {
    const failure = toFailure(error);
    if (isUrgent && failure.code === ErrorCode.tryAgain) throw failure;
    for (const { lease } of onDisk) obstacles.set(lease.address, `cannot take host-local's lock: ${failure.message}`);
    return { obstacles };
  }
}

/** `then` runs under the same hold of the lock, so that an ADD claims what it freed before anyone else can. */
export async function finishSweep<Result>(
  session: Session,
  sweep: Sweep,
  options: SweepOptions,
  then: (store: LockedStore, report: SweepReport) => Result,
): Promise<Result> {
  let unlock: (() => void) | undefined;
  try {
    options.onProgress?.(`judging ${sweep.leases.length} leases`);
    const assessment = await assess(session, sweep, options.caller, options.attachment);
    const prepared = await prepareToFree(session, sweep, assessment, options);
    unlock = prepared.unlock;
    let outcomes: Outcome[] = [];
    return await withStore(session.paths, session.patience, (store) => {
      sweep.lock.assertHeld();
      outcomes = settle(session, store, assessment, prepared.obstacles);
      noteSweep(session, store, sweep, assessment, options);
      tidyRecords(store);
      return then(store, { outcomes, inUse: assessment.inUse, problem: assessment.problem });
    }).finally(() => logOutcomes(session, outcomes, options));
  } finally {
    unlock?.();
    sweep.lock.release();
  }
}

/** Waits its turn, then sweeps. */
export async function sweep(session: Session, options: SweepOptions): Promise<SweepReport> {
  for (;;) {
    const begun = await withStore(session.paths, session.patience, (store) => beginSweep(session, store));
    if (begun) return finishSweep(session, begun, options, (_, report) => report);
    options.onProgress?.("waiting for another sweep");
    await awaitRelease(session.paths.sweepLock, session.patience);
  }
}
