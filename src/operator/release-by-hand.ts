// An operator's `release`: like a sweep of one lease, with the operator's word in place of the missing evidence.
import { anyOf, NO, unseen, yes } from "../rules/evidence.ts";
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { mayReachNetwork } from "../rules/reach.ts";
import { isReclaimable } from "../rules/verdict.ts";
import { vethsOf } from "../rules/wire-signs.ts";
import { removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { takeHostLocalLock } from "../store/lock/host-local-lock.ts";
import { isUnchanged, readStore } from "../store/store.ts";
import { withStore } from "../store/transaction.ts";
import type { Assessment, Judgement } from "../reclaim/judge.ts";
import { presentInode } from "../reclaim/collect/adopt.ts";
import { deleteInterfaces, deleteVeth, type Fencing } from "../reclaim/fence.ts";
import { clearTraces, removeRuntimeFiles } from "../reclaim/teardown.ts";
import type { Session } from "../store/session.ts";

/** What stands against freeing the lease without force. */
export async function objectionTo({ namespaces }: Assessment, judgement: Judgement): Promise<string | undefined> {
  const { lease, verdict, evidence } = judgement;
  if (verdict.state === "dead") return undefined;
  if (verdict.state === "alive" || verdict.state === "ghost") {
    return `it is ${verdict.state === "ghost" ? "a ghost" : "alive"}: ${verdict.reason}`;
  }
  const inode = presentInode(judgement);
  if (inode !== undefined) await namespaces.readAddresses([inode]);
  const own =
    inode !== undefined && namespaces.addressesOf(inode).includes(lease.address)
      ? yes("its netns carries the address")
      : NO;
  const blindSpot = evidence.blindSpot ?? namespaces.problem;
  const sign = anyOf(
    evidence.owner,
    evidence.shim,
    own,
    evidence.wire,
    blindSpot === undefined ? NO : unseen(blindSpot),
  );
  if (sign.seen === "no") return undefined;
  return sign.seen === "yes" ? sign.detail : `it may still answer: ${sign.detail}`;
}

async function silence(fencing: Fencing, judgement: Judgement): Promise<void> {
  const { lease, wiring } = judgement;
  const { survey } = fencing.assessment;
  const own = presentInode(judgement);
  const carriers = (survey.carriers.get(lease.address) ?? []).filter((inode) => mayReachNetwork(inode, survey, wiring));
  // The node's own addresses are never handed out, so its interfaces can stay.
  for (const inode of new Set([own ?? [], carriers].flat().filter((each) => each !== survey.hostNetns))) {
    await deleteInterfaces(fencing, inode, lease.address, inode === own ? lease.ifname : undefined);
  }
  for (const { name } of vethsOf(survey.links, judgement)) await deleteVeth(fencing.host, name);
}

export async function releaseByHand(
  session: Session,
  assessment: Assessment,
  judgement: Judgement,
  isForced: boolean,
): Promise<void> {
  const { host, paths, deadline } = session;
  const { lease, record } = judgement;
  const changed = new Failure(ErrorCode.tryAgain, "its lease changed meanwhile; look again");
  if (!isUnchanged(readStore(paths), lease)) throw changed;
  const began = Date.now();
  const fencing: Fencing = { host, assessment, problems: new Map() };
  if (isForced) {
    await silence(fencing, judgement).catch((error: unknown) => {
      throw new Failure(ErrorCode.io, `cannot delete its interface: ${messageOf(error)}`);
    });
  }
  await clearTraces(fencing, [judgement], {});
  for (const problem of fencing.problems.values()) throw new Failure(ErrorCode.io, problem);

  const unlock = lease.file && (await takeHostLocalLock(paths, { seconds: deadline.left }));
  await withStore(paths, deadline, (store) => {
    if (!isUnchanged(store, lease)) throw changed;
    // A sandbox that was not shown to be dead may yet get its DEL, which needs these files for its other plugins.
    if (isReclaimable(judgement.verdict)) removeRuntimeFiles(assessment, judgement, new Set([judgement]), began);
    removeLease(store, lease.address);
    const reason = `an operator released it${isForced ? " by force" : ""}`;
    store.events.push({ ...leaseEvent("release", lease.address, lease, record.pod), reason });
  }).finally(unlock);
}
