// Reading a network's leases together with their records.
import { isCanonical } from "../core/address.ts";
import { ErrorCode, toFailure } from "../core/errors.ts";
import {
  fingerprintOf,
  isSameOwner,
  parseLeaseText,
  recordSchema,
  type Lease,
  type LeaseRecord,
} from "../core/lease.ts";
import { listFolder } from "../host/files.ts";
import { Journal } from "./journal.ts";
import { inodeOf, linkPath, readLeaseFile } from "./lease-files.ts";
import type { StorePaths } from "./paths.ts";

export interface Store {
  readonly paths: StorePaths;
  readonly journal: Journal;
  /** The addresses that have a lease file. */
  readonly leased: Set<string>;
  /** Those of them that were found to have no record. */
  readonly unrecorded: string[];
}

/** Takes no lock and changes nothing. */
export function readStore(paths: StorePaths, journal = new Journal(paths.records)): Store {
  const names = listFolder(paths.leases);
  const leased = new Set(names);
  const unrecorded: string[] = [];
  for (const name of names) {
    if (journal.has(name) && !isNoteKey(name)) continue;
    if (isCanonical(name)) unrecorded.push(name);
    else leased.delete(name);
  }
  return { paths, journal, leased, unrecorded };
}

/** As host-local sees the directory. */
export const readLeaseFilesAlone = (paths: StorePaths): Store => readStore(paths, new Journal(paths.records, ""));

/** Records that cannot be read are left out. Those of a newer format are still refused. */
export function readStoreOrLeaseFiles(paths: StorePaths): Store {
  try {
    return readStore(paths);
  } catch (error) {
    if (toFailure(error).code !== ErrorCode.io) throw error;
    return readLeaseFilesAlone(paths);
  }
}

/** The journal's other keys are addresses. */
const isNoteKey = (key: string): boolean => key.startsWith("@");

export const recordedAddresses = ({ journal }: Store): string[] => journal.keys().filter((key) => !isNoteKey(key));

export function readRecord({ journal }: Store, address: string): LeaseRecord | undefined {
  return journal.has(address) && isCanonical(address) ? recordSchema.safeParse(journal.get(address)).data : undefined;
}

/**
 * The lease as it is on disk now. Its record counts only while the file is the very one that was recorded.
 * A recorded lease whose file somebody else deleted comes back without a `file`.
 */
export function readLease(store: Store, address: string): Lease | undefined {
  const file = store.leased.has(address) ? readLeaseFile(store.paths, address) : undefined;
  const record = readRecord(store, address);
  const recordedInode = record && inodeOf(linkPath(store.paths, address, record.token));
  if (!file) {
    if (!record || recordedInode === undefined) return undefined;
    return { address, containerId: record.containerId, ifname: record.ifname, file, record };
  }
  const owner = parseLeaseText(file.text);
  // A power cut can empty the file and spare the record.
  if (record && recordedInode === file.inode && (owner.containerId === "" || isSameOwner(owner, record))) {
    return { address, containerId: record.containerId, ifname: record.ifname, file, record };
  }
  return { address, ...owner, file, record: undefined };
}

function readEach(store: Store, addresses: Iterable<string>): Lease[] {
  return [...new Set(addresses)].flatMap((address) => readLease(store, address) ?? []);
}

export function readAllLeases(store: Store): Lease[] {
  return readEach(store, [...store.leased, ...recordedAddresses(store)]);
}

/** Reads only the files that have no record, and those whose record names the container. */
export function readLeasesOf(store: Store, containerId: string): Lease[] {
  const recorded = store.journal.keysMentioning(JSON.stringify(containerId)).filter((key) => !isNoteKey(key));
  return readEach(store, [...recorded, ...store.unrecorded]).filter((lease) => lease.containerId === containerId);
}

/** The recorded leases whose file somebody else has deleted. */
export function deletedAddresses(store: Store): string[] {
  const recorded = recordedAddresses(store);
  const isAnyDeleted = recorded.length > store.leased.size - store.unrecorded.length;
  return isAnyDeleted ? recorded.filter((address) => !store.leased.has(address)) : [];
}

/** Whether a lease that was judged outside the lock is still the same lease. */
export function isUnchanged(store: Store, lease: Lease): boolean {
  const now = readLease(store, lease.address) ?? { ...lease, file: undefined, record: undefined };
  return fingerprintOf(now) === fingerprintOf(lease);
}
