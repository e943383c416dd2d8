// ADD: claim an address. Sweep first if that is due, or if the claim is refused. Ask the link if it may be in use.
import { formatAddress, type Address } from "../core/address.ts";
import { errnoOf, ErrorCode, Failure, toFailure } from "../core/errors.ts";
import type { Attachment } from "../core/lease.ts";
import type { Assignment } from "../core/plan.ts";
import { LockLost } from "../store/lock/lock.ts";
import { findRunningSweep, type RunningSweep } from "../store/running-sweep.ts";
import type { Session } from "../store/session.ts";
import { withStore, type LockedStore } from "../store/transaction.ts";
import { planClaim, writeClaim, type Grant } from "./claim.ts";
import { forgetStaleNeighbours, objectionTo } from "./hand-over.ts";
import { isSweepDue, readKnowledge } from "./quick-look.ts";
import { refuseIfFinal } from "./refusal.ts";
import { giveBack } from "./release.ts";
import { newRequest, sweepRequestOf, type Request } from "./request.ts";
import { OwnSweeps } from "./sweeps.ts";
import { claimWithoutRecords } from "./without-records.ts";

/** Somebody can delete the store while we are in it. */
const MOST_RESTARTS = 3;
/** Each asks the link for a stretch of addresses. */
const MOST_CLAIMS = 64;

type Step =
  | { readonly kind: "granted"; readonly grant: Grant }
  | { readonly kind: "sweep"; readonly isForShortage: boolean }
  | { readonly kind: "wait"; readonly running: RunningSweep | undefined };

function nextStep(session: Session, store: LockedStore, request: Request, sweeps: OwnSweeps): Step {
  const running = findRunningSweep(store.paths);
  const wait: Step = { kind: "wait", running };
  const sweepOrWait = (isForShortage: boolean): Step =>
    running || sweeps.isPending ? wait : { kind: "sweep", isForShortage };
  if (running?.containers.includes(request.attachment.containerId)) return wait;

  const knowledge = readKnowledge(session, store);
  const { outcome, pool, awaitsLastAddress } = planClaim(session, store, request, knowledge.inUse, running);
  if ("code" in outcome) {
    refuseIfFinal(session, store, request, outcome, { sweeps, knowledge });
    // What answered may be a ghost that is fenced meanwhile, so the link is asked anew after this call's own sweep.
    if (!running && !sweeps.isPending) request.answering.clear();
    return sweepOrWait(true);
  }
  const needsInventory = request.needsInventory || knowledge.isOffLink;
  const awaitsInventory = knowledge.lacksInventory && needsInventory && (sweeps.isPending || !sweeps.isExhausted);
  if (awaitsInventory || (awaitsLastAddress && !sweeps.result)) return sweepOrWait(false);
  if (!running && sweeps.count === 0 && isSweepDue(session, store, knowledge, request.attachment)) {
    return sweepOrWait(false);
  }

  const grant = writeClaim(session, store, request, { assignments: outcome, pool, knowledge });
  // host-local can take an address between the plan and the link.
  return grant ? { kind: "granted", grant } : nextStep(session, store, request, sweeps);
}

async function claim(session: Session, request: Request, sweeps: OwnSweeps): Promise<Grant> {
  for (let restarts = 0; ;) {
    try {
      const step = await withStore(session, (store) => nextStep(session, store, request, sweeps));
      if (step.kind === "granted") return step.grant;
      if (step.kind === "wait") await sweeps.wait(step.running);
      else await sweeps.start(sweepRequestOf(session, request, step.isForShortage), step.isForShortage);
    } catch (error) {
      const isStoreGone = error instanceof LockLost || errnoOf(error) === "ENOENT";
      if (isStoreGone && restarts++ < MOST_RESTARTS) continue;
      if (toFailure(error).code !== ErrorCode.io) throw error;
      return claimWithoutRecords(session, request, toFailure(error));
    }
  }
}

export async function allocate(
  session: Session,
  attachment: Attachment,
  wanted: readonly Address[],
): Promise<Assignment[]> {
  const request = newRequest(session, attachment, wanted);
  const sweeps = new OwnSweeps(session);
  for (let claims = 0; claims < MOST_CLAIMS; claims++) {
    const grant = await claim(session, request, sweeps);
    const addresses = grant.assignments.map(({ address }) => formatAddress(address));
    const objection = await objectionTo(session, request, grant);
    if (objection === undefined) {
      await forgetStaleNeighbours(session, addresses, grant.freedRecently);
      return grant.assignments;
    }
    await giveBack(session, attachment, addresses, objection);
    request.givenBack.push(...addresses);
    request.needsInventory ||= grant.lacksInventory;
  }
  const message = `${request.answering.size} addresses answer on the link, and no free one was found among the others so far`;
  throw new Failure(ErrorCode.tryAgain, message);
}
