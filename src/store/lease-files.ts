// host-local's directory: a file for each address, and the last address given from each range set.
import fs from "node:fs";
import { formatAddress, parseAddress, type Address } from "../core/address.ts";
import { errnoOf, messageOf } from "../core/errors.ts";
import type { LeaseFile } from "../core/lease.ts";
import { Limit } from "../core/limits.ts";
import { bestEffort, isAbsence, makeFolders, readBounded, unlessAbsent } from "../host/files.ts";
import { writeAt } from "./disk.ts";
import type { Lock } from "./lock/lock.ts";
import type { StorePaths } from "./paths.ts";

export const LEASE_MODE = 0o600;

export const leasePath = (paths: StorePaths, address: string): string => `${paths.leases}/${address}`;
export const linkPath = (paths: StorePaths, address: string, token: string): string =>
  `${paths.links}/${address}@${token}`;

export function makeLeaseDirectory(paths: StorePaths): void {
  makeFolders(paths.leases, 0o755);
}

export function inodeOf(file: string): string | undefined {
  return unlessAbsent(() => fs.lstatSync(file, { bigint: true, throwIfNoEntry: false }))?.ino.toString();
}

export function readLeaseFile(paths: StorePaths, address: string): LeaseFile | undefined {
  const file = leasePath(paths, address);
  try {
    const { text, stats } = readBounded(file, Limit.leaseBytes);
    return { inode: stats.ino.toString(), modified: Number(stats.mtimeNs / 1000n) / 1000, text };
  } catch (error) {
    const inode = bestEffort(() => inodeOf(file));
    if (isAbsence(error) && inode === undefined) return undefined;
    return { inode: inode ?? "", modified: 0, text: "", problem: `its file cannot be read: ${messageOf(error)}` };
  }
}

/** By a rename into the lock, which fails if the lock has been taken over since the lease was read. */
export function removeLeaseFile(paths: StorePaths, lock: Lock, address: string): void {
  const [file, removed] = [leasePath(paths, address), `${lock.folder}/${address}`];
  try {
    fs.renameSync(file, removed);
  } catch (error) {
    lock.assertHeld();
    if (isAbsence(error)) return;
    if (!["ENOSPC", "EDQUOT", "EXDEV"].includes(errnoOf(error) ?? "")) throw error;
    unlessAbsent(() => fs.unlinkSync(file));
    return;
  }
  bestEffort(() => fs.unlinkSync(removed));
}

const lastReservedPath = (paths: StorePaths, setIndex: number): string =>
  `${paths.leases}/last_reserved_ip.${setIndex}`;

/** As for host-local, an unreadable file only means that the round starts over. */
export function readLastReserved(paths: StorePaths, setIndex: number): Address | undefined {
  return parseAddress(bestEffort(() => readBounded(lastReservedPath(paths, setIndex), Limit.leaseBytes))?.text ?? "");
}

/** In place: ext4 flushes a file that is truncated to nothing and written again. */
export function writeLastReserved(paths: StorePaths, setIndex: number, address: Address | undefined): void {
  const file = lastReservedPath(paths, setIndex);
  if (!address) return unlessAbsent(() => fs.unlinkSync(file));
  const text = formatAddress(address);
  const descriptor = fs.openSync(
    file,
    fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_NONBLOCK,
    LEASE_MODE,
  );
  try {
    writeAt(descriptor, text, 0);
    fs.ftruncateSync(descriptor, text.length);
  } finally {
    fs.closeSync(descriptor);
  }
}
