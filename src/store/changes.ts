// The changes that can be made to a lease. Each is ordered so that a kill at any point loses nothing.
import fs from "node:fs";
import path from "node:path";
import { errnoOf, ErrorCode, Failure } from "../core/errors.ts";
import { leaseText, type Lease, type LeaseRecord } from "../core/lease.ts";
import { bestEffort, listFolder } from "../host/files.ts";
import { createFile, syncToDisk } from "./disk.ts";
import { inodeOf, LEASE_MODE, leasePath, linkPath, removeLeaseFile } from "./lease-files.ts";
import { readRecord, recordedAddresses } from "./store.ts";
import { dropRecord, type LockedStore } from "./transaction.ts";

export const newToken = (): string => Math.floor(Math.random() * 2 ** 52).toString(36);

export function linkOrExplain(from: string, to: string): void {
  try {
    fs.linkSync(from, to);
  } catch (error) {
    if (!["EXDEV", "EPERM", "ENOTSUP"].includes(errnoOf(error) ?? "")) throw error;
    throw new Failure(
      ErrorCode.io,
      `cannot link ${from} to ${to}: all of dataDir must be on one file system that has hard links`,
    );
  }
}

/**
 * The record, then the lease beside it, then a link into place: the lease appears whole or not at all.
 * False when host-local got the address first.
 */
export function claimLease(store: LockedStore, address: string, record: LeaseRecord): boolean {
  const { paths, journal, lock } = store;
  const link = linkPath(paths, address, record.token);
  // Watched leases die with the boot. Only the others have to survive a power cut.
  const isDurable = record.sandbox?.kind === "vm";
  let isLinked = false;
  try {
    journal.set(address, record);
    journal.flush(lock);
    createFile(link, leaseText(record), LEASE_MODE);
    if (isDurable) [link, paths.links, paths.records, paths.home, path.dirname(paths.home)].forEach(syncToDisk);
    linkOrExplain(link, leasePath(paths, address));
    isLinked = true;
    if (isDurable) [paths.leases, path.dirname(paths.leases)].forEach(syncToDisk);
    store.leased.add(address);
    return true;
  } catch (error) {
    if (isLinked) bestEffort(() => removeLeaseFile(paths, lock, address));
    dropRecord(store, address);
    if (errnoOf(error) !== "EEXIST") throw error;
    store.leased.add(address);
    store.unrecorded.push(address);
    return false;
  }
}

/** Puts a deleted lease back from its hard link. If that fails, its record still guards the address. */
export function relinkLease(store: LockedStore, address: string, record: LeaseRecord): boolean {
  store.leased.add(address);
  try {
    linkOrExplain(linkPath(store.paths, address, record.token), leasePath(store.paths, address));
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
    return false;
  }
  store.journal.set(address, record);
  return true;
}

/** Another program deleted the lease file, and that set the ctime of our hard link to it. */
function noteTimeOfDeletion(store: LockedStore, address: string): void {
  const link = linkPath(store.paths, address, readRecord(store, address)?.token ?? "");
  const time = bestEffort(() => fs.lstatSync(link).ctimeMs);
  if (time !== undefined) store.events.push({ time, event: "unlink", address });
}

export function removeLease(store: LockedStore, address: string): void {
  if (store.leased.has(address)) removeLeaseFile(store.paths, store.lock, address);
  else noteTimeOfDeletion(store, address);
  store.leased.delete(address);
  dropRecord(store, address);
}

/** Records a lease that is on disk already: one of host-local's, or one whose record has news. */
export function recordLease(store: LockedStore, lease: Lease, record: LeaseRecord): void {
  if (record.token !== lease.record?.token) {
    const link = linkPath(store.paths, lease.address, record.token);
    dropRecord(store, lease.address);
    linkOrExplain(leasePath(store.paths, lease.address), link);
    // host-local may have replaced the file since it was read.
    if (inodeOf(link) !== lease.file?.inode) return fs.unlinkSync(link);
  }
  store.journal.set(lease.address, record);
}

/** Clears what kills and power cuts leave: records that are torn or lost their link, and links with no record. */
export function tidyRecords(store: LockedStore): void {
  const links = new Set(listFolder(store.paths.links));
  for (const address of recordedAddresses(store)) {
    if (!links.delete(`${address}@${readRecord(store, address)?.token ?? ""}`)) store.journal.delete(address);
  }
  store.lock.assertHeld();
  for (const link of links) bestEffort(() => fs.unlinkSync(`${store.paths.links}/${link}`));
}
