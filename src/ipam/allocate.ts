// ADD: tidy up within a budget, and claim. If refused, sweep for the shortage and claim again.
import { formatAddress, type Address } from "../core/address.ts";
import { errnoOf, ErrorCode, Failure, toFailure } from "../core/errors.ts";
import type { Assignment } from "../core/plan.ts";
import { monotonicSeconds } from "../host/clock.ts";
import { Budget } from "../reclaim/budget.ts";
import { tidyUpAndClaim } from "../reclaim/for-add.ts";
import { findAnswering, forgetStaleNeighbours } from "../reclaim/hand-over.ts";
import { LockLost } from "../store/lock/lock.ts";
import type { Attachment, Session } from "../store/session.ts";
import { claimantFor, type Claim, type Grant } from "./claim.ts";
import { giveBack } from "./release.ts";
import { claimInShortage } from "./shortage.ts";
import { claimWithoutRecords } from "./without-records.ts";

/** Somebody can delete the store while we are in it. */
const MOST_RESTARTS = 3;
const SHORTEST_SEARCH_SECONDS = 10;

async function claimAddresses(session: Session, claim: Claim, budget: Budget, restarts = 0): Promise<Grant> {
  try {
    const outcome = await tidyUpAndClaim(session, budget, claimantFor(session, claim));
    return "code" in outcome ? await claimInShortage(session, claim, outcome) : outcome;
  } catch (error) {
    const isStoreGone = error instanceof LockLost || errnoOf(error) === "ENOENT";
    if (isStoreGone && restarts < MOST_RESTARTS) return claimAddresses(session, claim, budget, restarts + 1);
    if (toFailure(error).code !== ErrorCode.io) throw error;
    return claimWithoutRecords(session, claim, toFailure(error));
  }
}

export async function allocate(
  session: Session,
  attachment: Attachment,
  requests: readonly Address[],
): Promise<Assignment[]> {
  const { probe, lockTimeout } = session.network;
  const answering = new Set<string>();
  const claim: Claim = { attachment, requests, answering, replaced: [], began: session.host.uptime() };
  const budget = new Budget();
  for (const began = monotonicSeconds(); monotonicSeconds() - began < Math.max(lockTimeout, SHORTEST_SEARCH_SECONDS);) {
    const { assignments, isInDoubt, freedRecently } = await claimAddresses(session, claim, budget);
    const addresses = assignments.map(({ address }) => formatAddress(address));
    // Once an address has answered, the next is never given unasked for lack of time.
    const isSearching = answering.size > 0;
    const lastLook = isSearching ? new Budget() : budget;
    if (probe === "always" || (probe === "doubt" && isInDoubt)) {
      for (const address of await findAnswering(session, lastLook, assignments, isSearching)) answering.add(address);
    }
    if (!addresses.some((address) => answering.has(address))) {
      await forgetStaleNeighbours(session, lastLook, addresses, freedRecently);
      return assignments;
    }
    await giveBack(session, attachment, addresses, "an address of this ADD already answers on the link");
  }
  throw new Failure(
    ErrorCode.tryAgain,
    `${answering.size} addresses answer on the link, and the search for a free one timed out`,
  );
}
