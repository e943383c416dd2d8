// A sweep from top to bottom: look, make a plan, and carry it out in small batches while other calls go on.
import { isLost } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import type { SweepRequest } from "../rules/sweep-request.ts";
import { beginAnchoring, finishAnchoring, lacksInventory } from "../store/anchor.ts";
import { tidyRecords } from "../store/changes.ts";
import { makeLeaseDirectory } from "../store/lease-files.ts";
import type { Lock } from "../store/lock/lock.ts";
import { readSweepNote } from "../store/notes.ts";
import { withdrawProgress } from "../store/running-sweep.ts";
import { withStore, type LockedStore } from "../store/transaction.ts";
import { keepLeases, removeLeases } from "./commit.ts";
import { fenceGhosts } from "./fence.ts";
import {
  announceStep,
  BATCHES_TO_FENCE,
  BATCHES_WITH_PLUGINS,
  beginSweep,
  byContainer,
  changeStore,
  holding,
  inBatches,
  type Sweep,
} from "./hold.ts";
import { look } from "./look.ts";
import { stillLeaseless, writeNote } from "./note.ts";
import type { SweepSession } from "./observe/observe.ts";
import { logKept } from "./report.ts";
import { Teardown } from "./teardown.ts";

/** The evidence can change under a fence, as when another network's sweep takes the ghost first. */
const MOST_LOOKS = 3;

/** A deleted lease with no cache entry has had its DEL, and has left nothing to tear down. */
const needsTeardown = ({ action, cache }: Judgement): boolean =>
  action.kind === "free" || (action.kind === "clear" && cache !== undefined);

/** Those that need no plugin go first, so that none of them waits for the lock of iptables. */
async function tearDown(sweep: Sweep, teardown: Teardown, targets: readonly Judgement[]): Promise<void> {
  const { ledger } = sweep;
  const free = async (held: readonly Judgement[]): Promise<void> => {
    for (const target of ledger.open(held)) teardown.removeRuntimeFiles(target);
    await removeLeases(sweep, held);
  };
  const mayHaveRules = (target: Judgement): boolean =>
    teardown.delsOf(target).length > 0 || teardown.mayHaveOtherHostPorts(target);
  const containers = byContainer(targets);
  const plainFirst = [false, true].map((wanted) =>
    containers.filter((leases) => leases.some(mayHaveRules) === wanted).flat(),
  );
  const withRules = new Set<string>();
  for (const batch of plainFirst.flatMap((leases) => inBatches(leases, BATCHES_TO_FENCE))) {
    await holding(sweep, batch, async (held) => {
      await fenceGhosts(sweep, held);
      await teardown.forgetNeighbours(held);
      for (const target of ledger.open(held)) {
        await ledger.attempt([target], "look for its host ports", async () => {
          const rules = [...teardown.delsOf(target), ...(await teardown.hostPortsOf(target))];
          if (rules.length > 0) withRules.add(target.lease.containerId);
        });
      }
      await free(held.filter(({ lease }) => !withRules.has(lease.containerId)));
    });
  }
  const remaining = ledger.open(targets).filter(({ lease }) => withRules.has(lease.containerId));
  for (const batch of inBatches(remaining, BATCHES_WITH_PLUGINS)) {
    await holding(sweep, batch, async (held) => {
      await teardown.deleteRules(held);
      await free(held);
    });
  }
}

/** An ADD that comes before the inventory can take a running pod's address for a moment, until it has asked the link. */
function isRestoreBlocked({ plan, ledger, index }: Sweep): boolean {
  const isStarting = ({ lease }: Judgement): boolean =>
    index.processes.get(lease.containerId)?.some(({ command }) => command === "ADD") ?? false;
  const justTaken = new Set(plan.judgements.filter(isStarting).map(({ address }) => address));
  return stillLeaseless(plan, ledger).some(
    (lease) =>
      lease.action.kind === "restore" && (ledger.outcomeOf(lease) === "changed" || justTaken.has(lease.address)),
  );
}

async function sweepOnce(session: SweepSession, lock: Lock, request: SweepRequest, earlier?: Sweep): Promise<Sweep> {
  const { paths } = session;
  const open = (store: LockedStore): { store: LockedStore; isAnchoring: boolean } => {
    // A command may not know the ranges, so the inventory that counts is an ADD's.
    const isAnchoring = request.caller.kind === "add" && lacksInventory(paths, readSweepNote(store));
    makeLeaseDirectory(paths);
    if (isAnchoring) beginAnchoring(paths);
    return { store, isAnchoring };
  };
  const { store, isAnchoring } = await withStore(session, open, { isUrgent: true });
  const sweep = beginSweep(await look(session, store, request), lock, earlier?.ledger);
  const { judgements, displaced, released } = sweep.plan;
  const all = [...judgements, ...displaced, ...released];
  const targets = all.filter(needsTeardown);

  // An address that one lease gives up can go to a sandbox that has lost its own, so forgetting comes first.
  const isForgotten = (lease: Judgement): boolean =>
    ["forget", "clear"].includes(lease.action.kind) && !needsTeardown(lease);
  const forgotten = all.filter((lease) => isForgotten(lease) && !isLost(lease));
  await removeLeases(sweep, forgotten);
  await keepLeases(
    sweep,
    judgements.filter((lease) => !needsTeardown(lease) && !isForgotten(lease)),
  );
  sweep.ledger.hasEvidenceChanged = isRestoreBlocked(sweep);
  await changeStore(sweep, (locked) => {
    writeNote(sweep, locked, { isUnfinished: targets.length > 0 || sweep.ledger.hasEvidenceChanged });
    locked.journal.flush(locked.lock);
    if (isAnchoring) finishAnchoring(paths);
    tidyRecords(locked);
  });
  // Each step wakes every waiting ADD, which on a slow node costs more than the sweep.
  if (isAnchoring || forgotten.length > 0 || session.network.sticky) announceStep(sweep);

  if (request.scope === "reclaim" && targets.length > 0) {
    const teardown = new Teardown(sweep, new Set(targets));
    const isOldEntry = (target: Judgement): boolean => isLost(target) && target.action.kind === "clear";
    await tearDown(
      sweep,
      teardown,
      targets.filter((target) => !isOldEntry(target)),
    );
    await tearDown(sweep, teardown, targets.filter(isOldEntry));
    // A sandbox that has lost its lease may get the address that a dead one has just given up.
    const leaseless = stillLeaseless(sweep.plan, sweep.ledger).filter((lease) => !needsTeardown(lease));
    await keepLeases(sweep, [...targets.filter((target) => sweep.ledger.obstacleTo(target)), ...leaseless]);
    await changeStore(sweep, (locked) => writeNote(sweep, locked, { isUnfinished: false }));
  }
  return sweep;
}

/** Needs the sweep's lock, which the caller releases. `looks` has `last` too. */
export async function sweep(
  session: SweepSession,
  lock: Lock,
  request: SweepRequest,
): Promise<{ looks: Sweep[]; last: Sweep }> {
  const looks: Sweep[] = [];
  try {
    await session.host.removeAbandonedProbes();
    for (;;) {
      const last = await sweepOnce(session, lock, request, looks.at(-1));
      if (looks.push(last) < MOST_LOOKS && last.ledger.hasEvidenceChanged) continue;
      logKept(last);
      return { looks, last };
    }
  } finally {
    withdrawProgress(session.paths, lock);
    await session.host.close();
  }
}
