// An operator's `release`: like a sweep of one lease, with the operator's word in place of the missing evidence.
import { ErrorCode, Failure } from "../core/errors.ts";
import { probe } from "../host/net/probe.ts";
import { anyOf, NO, problemSign, yes } from "../rules/evidence.ts";
import { isLost, presentInode } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import { mayReachNetwork } from "../rules/reach.ts";
import { isReclaimable } from "../rules/verdict.ts";
import { vethsOf } from "../rules/wire-signs.ts";
import { removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { awaitSweepLock, withdrawProgress } from "../store/running-sweep.ts";
import { isUnchanged } from "../store/store.ts";
import { prepareStore } from "../store/transaction.ts";
import { deleteInterfaces, deleteVeths } from "../sweep/fence.ts";
import { beginSweep, changeStore, holding, type Sweep } from "../sweep/hold.ts";
import type { Look } from "../sweep/look.ts";
import { describeError } from "../sweep/report.ts";
import { Teardown } from "../sweep/teardown.ts";

/** What the look has against freeing the lease without force. It has to be a look with `entersAll`. */
export function objectionTo({ view }: Look, judgement: Judgement): string | undefined {
  const { address, verdict, evidence } = judgement;
  if (verdict.state === "dead") return undefined;
  if (verdict.state === "alive" || verdict.state === "ghost") {
    return `it is ${verdict.state === "ghost" ? "a ghost" : "alive"}: ${verdict.reason}`;
  }
  const netns = view.namespaces.find(({ inode }) => inode === presentInode(judgement));
  const own = netns?.addresses?.includes(address) ? yes("its netns carries the address") : NO;
  const sign = anyOf(
    evidence.owner,
    evidence.shim,
    own,
    evidence.wire,
    problemSign(evidence.hidden ?? view.wireProblem),
  );
  if (sign.seen === "no") return undefined;
  return sign.seen === "yes" ? sign.detail : `it may still answer: ${sign.detail}`;
}

/** Nothing on the node tells of a VM, or of a machine that an address is reserved for. */
export async function objectionOfLink({ session, view }: Look, lease: Judgement): Promise<string | undefined> {
  if (lease.verdict.state === "dead") return undefined;
  const { answered, outcome, problem } = await probe(session, lease.wiring, view.links, [lease.address]);
  if (answered) return answered.length > 0 ? "its address still answers on the link" : undefined;
  return outcome === "skipped" ? undefined : `it may still answer: the link cannot be asked: ${problem}`;
}

async function silence(sweep: Sweep, judgement: Judgement): Promise<void> {
  const { index, session } = sweep;
  const { address, lease, wiring } = judgement;
  const own = presentInode(judgement);
  const carriers = (index.carriers.get(address) ?? []).filter((inode) => mayReachNetwork(inode, index, wiring));
  // The node's own addresses are never handed out, so its interfaces can stay.
  for (const inode of new Set([own ?? [], carriers].flat().filter((each) => each !== index.hostNetns))) {
    await deleteInterfaces(sweep, inode, address, inode === own ? lease.ifname : undefined);
  }
  const veths = vethsOf(index.links, judgement);
  if (veths.length > 0) await deleteVeths(sweep, veths, await session.host.nodeLinks([]));
}

async function tearDownAndRemove(sweep: Sweep, judgement: Judgement, isForced: boolean): Promise<void> {
  const { ledger } = sweep;
  const { address, lease, record, verdict } = judgement;
  const held = (): Judgement[] => ledger.open([judgement]);
  const teardown = new Teardown(sweep, new Set([judgement]));
  if (isForced) await ledger.attempt(held(), "delete its interface", () => silence(sweep, judgement));
  await teardown.forgetNeighbours(held());
  await teardown.deleteRules(held());
  // A sandbox that was not shown to be dead may yet get its DEL, which needs these files for its other plugins.
  if (held().length > 0 && isReclaimable(verdict)) teardown.removeRuntimeFiles(judgement);
  await changeStore(sweep, (store) => {
    if (held().length === 0 || !isUnchanged(store, lease)) return;
    if (!isLost(judgement)) removeLease(store, address);
    const reason = `an operator released it${isForced ? " by force" : ""}`;
    store.events.push({ ...leaseEvent("release", address, lease, record.pod), reason });
    ledger.note(judgement, "freed");
  });
}

export async function releaseByHand(look: Look, judgement: Judgement, isForced: boolean): Promise<void> {
  const { session } = look;
  prepareStore(session.paths);
  const sweep = beginSweep(look, await awaitSweepLock(session));
  try {
    await holding(sweep, [judgement], () => tearDownAndRemove(sweep, judgement, isForced));
  } finally {
    withdrawProgress(session.paths, sweep.lock);
    sweep.lock.release();
  }
  const { ledger } = sweep;
  for (const error of ledger.errors) if (!error.keepsLease) session.log(describeError(look, error));
  if (ledger.outcomeOf(judgement) === "freed") return;
  throw ledger.obstacleTo(judgement) ?? new Failure(ErrorCode.tryAgain, "its lease changed meanwhile; look again");
}
