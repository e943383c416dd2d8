// A lease that a sweep is tearing down is that sweep's until it is done.
import { toFailure } from "../core/errors.ts";
import { isLost } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import { indexView, type ViewIndex } from "../rules/view-index.ts";
import { takeHostLocalLock } from "../store/lock/host-local-lock.ts";
import { markerOfProcess } from "../store/lock/lock-owner.ts";
import type { Lock } from "../store/lock/lock.ts";
import { publishProgress } from "../store/running-sweep.ts";
import { isUnchanged } from "../store/store.ts";
import { withStore, type LockedStore } from "../store/transaction.ts";
import { Ledger } from "./ledger.ts";
import type { Look } from "./look.ts";

/** A look, while its plan is carried out under the sweep's lock. */
export interface Sweep extends Look {
  readonly lock: Lock;
  readonly index: ViewIndex;
  readonly ledger: Ledger;
}

export const beginSweep = (look: Look, lock: Lock, earlier?: Ledger): Sweep => ({
  ...look,
  lock,
  index: indexView(look.view),
  ledger: new Ledger(earlier),
});

/** Each turn with the store's lock reads all the records, so a large store has larger batches and not more of them. */
const BATCHES_IN_STORE = { smallest: 64, most: 16 };
/** The kernel takes about as long to tear down many namespaces as one. */
export const BATCHES_TO_FENCE = { smallest: 256, most: 16 };
/** A plugin is slow, and other calls wait for the whole batch. */
export const BATCHES_WITH_PLUGINS = { smallest: 1, most: 128 };

export const byContainer = (leases: readonly Judgement[]): Judgement[][] => [
  ...Map.groupBy(leases, ({ lease }) => lease.containerId || lease.address).values(),
];

/** A container's leases are in one batch. */
export function inBatches(leases: readonly Judgement[], { smallest, most } = BATCHES_IN_STORE): Judgement[][] {
  const containers = byContainer(leases);
  const size = Math.max(smallest, Math.ceil(containers.length / most));
  return Array.from({ length: Math.ceil(containers.length / size) }, (_, index) =>
    containers.slice(index * size, (index + 1) * size).flat(),
  );
}

export function changeStore<Result>({ session, lock }: Sweep, change: (store: LockedStore) => Result): Promise<Result> {
  const whileSweeping = (store: LockedStore): Result => {
    lock.assertHeld();
    return change(store);
  };
  return withStore(session, whileSweeping, { isUrgent: true });
}

/** A lost lease has no file or record to remove, so whoever has its address now does not matter to it. */
export function dropChanged({ ledger }: Sweep, store: LockedStore, leases: readonly Judgement[]): Judgement[] {
  for (const each of ledger.open(leases)) {
    if (!isLost(each) && !isUnchanged(store, each.lease)) ledger.note(each, "changed");
  }
  return ledger.open(leases);
}

let steps = 0;

/** With `pluginPid`, whoever finds the sweep dead can end the plugin that it started. */
export function announceHold({ session, lock, plan }: Sweep, leases: readonly Judgement[], pluginPid?: number): void {
  const addressesOf = (some: readonly Judgement[]): string[] =>
    some.filter((lease) => !isLost(lease)).map(({ address }) => address);
  const isGoing = ({ action }: Judgement): boolean => action.kind === "free" || action.kind === "clear";
  publishProgress(session.paths, lock, {
    steps,
    containers: leases.map(({ lease }) => lease.containerId),
    addresses: addressesOf(leases),
    planned: session.network.sticky ? addressesOf([...plan.judgements, ...plan.released].filter(isGoing)) : undefined,
    plugin: pluginPid === undefined ? undefined : markerOfProcess(pluginPid),
  });
}

/** Wakes the calls that wait for the sweep, and ends any hold. */
export function announceStep(sweep: Sweep): void {
  steps++;
  announceHold(sweep, []);
}

/** host-local knows nothing of a hold, so it is kept out while a file may go. */
async function lockOutHostLocal(
  { session, ledger }: Sweep,
  leases: readonly Judgement[],
): Promise<(() => void) | undefined> {
  const onDisk = ledger.open(leases).filter(({ lease }) => lease.file);
  if (onDisk.length === 0) return undefined;
  try {
    if (!ledger.lockFailure) return await takeHostLocalLock(session.paths, session.network.lockTimeout);
  } catch (error) {
    ledger.lockFailure = toFailure(error);
  }
  ledger.fail(onDisk, "take host-local's lock", ledger.lockFailure);
  return undefined;
}

/**
 * Runs `work` on those of the leases that are still as they were judged. The hold is announced first. A call that had the
 * store's lock before the check has changed the lease by then, and one that has it later sees the hold and waits.
 */
export async function holding(
  sweep: Sweep,
  leases: readonly Judgement[],
  work: (held: readonly Judgement[]) => Promise<void>,
): Promise<void> {
  announceHold(sweep, leases);
  const unlock = await lockOutHostLocal(sweep, leases);
  try {
    await work(await changeStore(sweep, (store) => dropChanged(sweep, store, leases)));
  } finally {
    unlock?.();
  }
  announceStep(sweep);
}
