// ADD when our own folder cannot be used: do what host-local does. A later sweep adopts the lease.
import fs from "node:fs";
import { errnoOf, ErrorCode, Failure } from "../core/errors.ts";
import { leaseText } from "../core/lease.ts";
import type { Assignment, Refusal } from "../core/plan.ts";
import { bestEffort } from "../host/files.ts";
import { knowledgeOf, shortageBudget } from "../reclaim/for-add.ts";
import { NO_NETNS } from "../reclaim/inventory.ts";
import { inspect } from "../reclaim/judge.ts";
import { rehearse } from "../reclaim/outcome.ts";
import { createFile } from "../store/disk.ts";
import { LEASE_MODE, leasePath, makeLeaseDirectory } from "../store/lease-files.ts";
import { asHostLocal } from "../store/lock/host-local-lock.ts";
import type { SweepNote } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import { readLeaseFilesAlone, readStoreOrLeaseFiles, recordedAddresses } from "../store/store.ts";
import { planClaim, writeLeases, type Claim, type Grant, type LeaseWriter } from "./claim.ts";
import { explainRefusal } from "./refusal.ts";

function plainWriter({ paths }: Session, { attachment }: Claim): LeaseWriter {
  return {
    create(address) {
      try {
        createFile(leasePath(paths, address), leaseText(attachment), LEASE_MODE);
        return true;
      } catch (error) {
        if (errnoOf(error) === "EEXIST") return false;
        throw error;
      }
    },
    remove: (address) => fs.unlinkSync(leasePath(paths, address)),
  };
}

function claimPlainly(session: Session, claim: Claim, inUse: SweepNote["inUse"]): Promise<Assignment[] | Refusal> {
  const { paths, deadline } = session;
  makeLeaseDirectory(paths);
  return asHostLocal(paths, deadline.left, () => {
    for (;;) {
      const { outcome, pool } = planClaim(session, readLeaseFilesAlone(paths), inUse, claim);
      if ("code" in outcome || writeLeases(paths, outcome, pool, plainWriter(session, claim))) return outcome;
    }
  });
}

const guarding = (addresses: readonly string[]): SweepNote["inUse"] =>
  addresses.map((address) => ({ address, inode: NO_NETNS }));

/** `cause` is why the records cannot be written. They may still be readable, but have gone stale. */
export async function claimWithoutRecords(session: Session, claim: Claim, cause: Failure): Promise<Grant> {
  const { paths, network, log } = session;
  const store = readStoreOrLeaseFiles(paths);
  const noted = bestEffort(() => knowledgeOf(session, store).note?.inUse) ?? [];
  let outcome = await claimPlainly(session, claim, [...noted, ...guarding(recordedAddresses(store))]);
  if ("code" in outcome) {
    const budget = shortageBudget(session);
    const refused = { attachment: claim.attachment, shortageOf: "address" } as const;
    const assessment = await budget.spend(() => inspect(session, store, budget, refused));
    const deleted = assessment.judgements.filter(({ standing }) => standing === "in-use" || standing === "hidden");
    outcome = await claimPlainly(session, claim, [
      ...assessment.inUse,
      ...guarding(deleted.map(({ address }) => address)),
    ]);
    if ("code" in outcome) {
      const rehearsed = rehearse(assessment, { occasion: "shortage", mode: network.reclaim });
      const outcomes = rehearsed.map((each) => ({ ...each, action: "kept" as const }));
      const failure = explainRefusal(outcome, { outcomes, inUse: assessment.inUse }, claim.answering);
      if (!rehearsed.some(({ action }) => action === "freed")) throw failure;
      throw new Failure(
        ErrorCode.io,
        `${failure.message}; nothing can be reclaimed: ${cause.message}`,
        failure.details,
      );
    }
  }
  log(`allocated as host-local would, with no record and no reclaiming: ${cause.message}`);
  return { assignments: outcome, isInDoubt: false, freedRecently: [] };
}
