// ADD when our own folder cannot be used: do what host-local does. A later sweep adopts the lease.
import fs from "node:fs";
import { errnoOf, ErrorCode, Failure } from "../core/errors.ts";
import { leaseText } from "../core/lease.ts";
import type { Assignment, Refusal } from "../core/plan.ts";
import { NO_NETNS, type AddressInUse } from "../core/sweep-note.ts";
import { bestEffort } from "../host/files.ts";
import { createFile } from "../store/disk.ts";
import { LEASE_MODE, leasePath, makeLeaseDirectory } from "../store/lease-files.ts";
import { asHostLocal } from "../store/lock/host-local-lock.ts";
import type { Session } from "../store/session.ts";
import { readLeaseFilesAlone, readStoreOrLeaseFiles, recordedAddresses } from "../store/store.ts";
import { planClaim, writeLeases, type Grant, type LeaseWriter } from "./claim.ts";
import { readKnowledge } from "./quick-look.ts";
import { explainRefusal } from "./refusal.ts";
import { sweepRequestOf, type Request } from "./request.ts";
import { sweepToEnd } from "./sweeps.ts";

function plainWriter({ paths }: Session, { attachment }: Request): LeaseWriter {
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

function claimPlainly(
  session: Session,
  request: Request,
  inUse: readonly AddressInUse[],
): Promise<Assignment[] | Refusal> {
  const { paths, network } = session;
  makeLeaseDirectory(paths);
  return asHostLocal(paths, network.lockTimeout, () => {
    for (;;) {
      const { outcome, pool } = planClaim(session, readLeaseFilesAlone(paths), request, inUse);
      if ("code" in outcome || writeLeases(paths, outcome, pool, plainWriter(session, request))) return outcome;
    }
  });
}

const guarding = (addresses: readonly string[]): AddressInUse[] =>
  addresses.map((address) => ({ address, inode: NO_NETNS }));

/** The records may have gone stale, so a look at the node decides which of them still guard an address. */
async function claimAfterLook(session: Session, request: Request, cause: Failure): Promise<Assignment[]> {
  const looked = await sweepToEnd(session, { ...sweepRequestOf(session, request, true), scope: "look" });
  const report = {
    ...looked,
    leases: looked.leases.filter(({ fileState }) => fileState !== "unused" && fileState !== "silent"),
  };
  const deleted = report.leases.filter(({ fileState }) => fileState !== "file").map(({ address }) => address);
  const outcome = await claimPlainly(session, request, [...report.inUse, ...guarding(deleted)]);
  if (!("code" in outcome)) return outcome;
  const failure = explainRefusal(outcome, report, request.answering);
  if (!report.leases.some(({ planned }) => planned === "free")) throw failure;
  throw new Failure(ErrorCode.io, `${failure.message}; nothing can be reclaimed: ${cause.message}`, failure.details);
}

/** `cause` is why the records cannot be written. They may still be readable. */
export async function claimWithoutRecords(session: Session, request: Request, cause: Failure): Promise<Grant> {
  const store = readStoreOrLeaseFiles(session.paths);
  const noted = bestEffort(() => readKnowledge(session, store).inUse) ?? [];
  const outcome = await claimPlainly(session, request, [...noted, ...guarding(recordedAddresses(store))]);
  const assignments = "code" in outcome ? await claimAfterLook(session, request, cause) : outcome;
  session.log(`allocated as host-local would, with no record and no reclaiming: ${cause.message}`);
  return { assignments, lacksInventory: false, isUnsettled: false, freedRecently: [] };
}
