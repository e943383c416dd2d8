// Choosing an ADD's addresses from the store, and writing their leases: all of them or none.
import { formatAddress, type Address } from "../core/address.ts";
import { belongsTo, netnsOf, podName, type LeaseRecord } from "../core/lease.ts";
import { planAllocation, type Applicant, type Assignment, type Pool, type Refusal } from "../core/plan.ts";
import { bestEffort } from "../host/files.ts";
import type { Claimant, Knowledge } from "../reclaim/for-add.ts";
import type { Outcome } from "../reclaim/outcome.ts";
import { runtimeKeyOf } from "../reclaim/quick-look.ts";
import { isRuntimeProgram } from "../rules/runtime.ts";
import { claimLease, newToken, removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { makeLeaseDirectory, readLastReserved, writeLastReserved } from "../store/lease-files.ts";
import { wasFreedRecently, writeNetworkNote, type SweepNote } from "../store/notes.ts";
import { recallPastUse } from "../store/past-use-file.ts";
import type { StorePaths } from "../store/paths.ts";
import type { Attachment, Session } from "../store/session.ts";
import { rememberSetup } from "../store/setups.ts";
import { readLeasesOf, type Store } from "../store/store.ts";
import type { LockedStore } from "../store/transaction.ts";

export interface Claim {
  readonly attachment: Attachment;
  readonly requests: readonly Address[];
  /** What this call has heard answering on the link. */
  readonly answering: ReadonlySet<string>;
  /** The leases of this ID's earlier sandbox, freed by this call. */
  readonly replaced: readonly Outcome[];
  /** The uptime at which the call began. */
  readonly began: number;
}

export interface Grant {
  readonly assignments: Assignment[];
  /** The addresses may be in use with no lease. */
  readonly isInDoubt: boolean;
  readonly freedRecently: readonly string[];
}

export function poolOf({ host }: Session, store: Store, isUsed: (address: string) => boolean): Pool {
  const lastReserved = new Map<number, Address | undefined>();
  return {
    // A record with no file is a deleted lease that no sweep has judged yet.
    isTaken: (address) => store.leased.has(address) || store.journal.has(address) || isUsed(address),
    isNodeAddress: (address) => host.isNodeAddress(address),
    lastReserved(setIndex) {
      if (!lastReserved.has(setIndex)) lastReserved.set(setIndex, readLastReserved(store.paths, setIndex));
      return lastReserved.get(setIndex);
    },
  };
}

export interface Plan {
  readonly outcome: Assignment[] | Refusal;
  readonly pool: Pool;
}

export function planClaim(session: Session, store: Store, inUse: SweepNote["inUse"], claim: Claim): Plan {
  const { attachment, requests, replaced, answering } = claim;
  const requested = requests.map(formatAddress);
  // A sandbox may ask for an address that it already carries.
  const isAnothers = ({ address, inode }: SweepNote["inUse"][number]): boolean =>
    !requested.includes(address) || inode !== netnsOf(attachment.sandbox)?.inode;
  const used = new Set(inUse.filter(isAnothers).map(({ address }) => address));
  const held = readLeasesOf(store, attachment.containerId).filter((lease) => belongsTo(lease, attachment));
  const applicant: Applicant = {
    containerId: attachment.containerId,
    ifname: attachment.ifname,
    pod: podName(attachment.pod),
    requests,
    held: held.map(({ address }) => address).sort(),
    previous: replaced.map(({ lease }) => lease.address),
  };
  const pool = poolOf(session, store, (address) => used.has(address) || answering.has(address));
  return {
    outcome: planAllocation(session.network, applicant, { ...pool, past: recallPastUse(store, session.network) }),
    pool,
  };
}

export interface LeaseWriter {
  /** False when somebody else took the address first. */
  create(address: string): boolean;
  remove(address: string): void;
}

/** False when an address was taken first. Then, as after an error, nothing is left of the attempt. */
export function writeLeases(
  paths: StorePaths,
  assignments: readonly Assignment[],
  pool: Pool,
  writer: LeaseWriter,
): boolean {
  const undo: (() => void)[] = [];
  try {
    for (const address of assignments.map((assignment) => formatAddress(assignment.address))) {
      if (!writer.create(address)) return false;
      undo.push(() => writer.remove(address));
    }
    assignments.forEach(({ address, outOfTurn }, setIndex) => {
      if (outOfTurn !== undefined) return;
      const before = pool.lastReserved(setIndex);
      undo.push(() => writeLastReserved(paths, setIndex, before));
      writeLastReserved(paths, setIndex, address);
    });
    undo.length = 0;
    return true;
  } finally {
    for (const step of undo.reverse()) bestEffort(step);
  }
}

/** The runtime's sockets are read at its first ADD alone. */
function setupIdOf({ host, network: { wiring } }: Session, store: LockedStore, attachment: Attachment): string {
  const { environment, asker, isCri } = attachment;
  // PID 1 is the asker of a plugin whose runtime died under it.
  const runtime = isCri && asker && (asker.pid !== 1 || isRuntimeProgram(asker.executable)) ? asker : undefined;
  const traits = [wiring, environment, runtime && runtimeKeyOf(attachment), runtime && host.identity().boot];
  return rememberSetup(store, traits, () => ({
    wiring,
    environment,
    runtimeSockets: runtime ? host.criSocketsOf(runtime.pid) : [],
  }));
}

function recordOf({ host }: Session, { attachment, replaced }: Claim, setup: string): LeaseRecord {
  const { containerId, ifname, sandbox, isCri, pod, asker, cniPath } = attachment;
  const replaces = replaced[0]?.record.sandbox?.path;
  const [node, uptime] = [host.identity(), host.uptime()];
  return {
    containerId,
    ifname,
    token: newToken(),
    origin: "add",
    sandbox,
    node,
    uptime,
    cri: isCri,
    pod,
    asker,
    cniPath,
    setup,
    replaces,
  };
}

export function tryClaim(
  session: Session,
  store: LockedStore,
  { note, isInDoubt }: Knowledge,
  claim: Claim,
): Grant | Refusal {
  const { attachment } = claim;
  // host-local can take an address between the plan and the link.
  for (;;) {
    const { outcome: assignments, pool } = planClaim(session, store, note?.inUse ?? [], claim);
    if ("code" in assignments) return assignments;
    if (isInDoubt) makeLeaseDirectory(store.paths);
    writeNetworkNote(store, session.network, attachment.cniPath);
    const setup = setupIdOf(session, store, attachment);
    const writer: LeaseWriter = {
      create: (address) => claimLease(store, address, recordOf(session, claim, setup)),
      remove: (address) => removeLease(store, address),
    };
    if (!writeLeases(store.paths, assignments, pool, writer)) continue;
    const freedRecently: string[] = [];
    for (const { address: parsed, outOfTurn: reason } of assignments) {
      const address = formatAddress(parsed);
      store.events.push({ ...leaseEvent("allocate", address, attachment, attachment.pod), reason });
      if (parsed.family === 6 && wasFreedRecently(store, address, session.host.uptime())) freedRecently.push(address);
    }
    return { assignments, isInDoubt, freedRecently };
  }
}

export function claimantFor(session: Session, claim: Claim): Claimant<Grant | Refusal> {
  return {
    attachment: claim.attachment,
    canBeServed: (store, { note }) => !("code" in planClaim(session, store, note?.inUse ?? [], claim).outcome),
    claim: (store, knowledge) => tryClaim(session, store, knowledge, claim),
  };
}
