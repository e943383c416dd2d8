// DEL. flannel gives it one attempt, so it works even when the store's lock cannot be made.
import fs from "node:fs";
import { addressOfCidr } from "../core/address.ts";
import type { Location } from "../core/config.ts";
import { ErrorCode, messageOf, toFailure } from "../core/errors.ts";
import { netnsOf, type Lease, type Owner } from "../core/lease.ts";
import { bestEffort, listFolder, unlessAbsent } from "../host/files.ts";
import { removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { asHostLocal } from "../store/lock/host-local-lock.ts";
import { leasePath } from "../store/lease-files.ts";
import { noteFreed } from "../store/notes.ts";
import { awaitSweepStep, findRunningSweep } from "../store/running-sweep.ts";
import type { Session } from "../store/session.ts";
import { isUnchanged, readLeaseFilesAlone, readLeasesOf, type Store } from "../store/store.ts";
import { withStore, type LockedStore } from "../store/transaction.ts";

/** As in host-local, a lease with no interface name counts only when none has the right one. */
function leasesOf(store: Store, { containerId, ifname }: Owner): Lease[] {
  const leases = readLeasesOf(store, containerId);
  const exact = leases.filter((lease) => lease.ifname === ifname);
  return exact.length > 0 ? exact : leases.filter((lease) => lease.ifname === "");
}

/** Reads every lease file and no record, as host-local does. */
export function leasesOnDisk({ paths }: Session<Location>, owner: Owner): Lease[] {
  return leasesOf(readLeaseFilesAlone(paths), owner);
}

function remove({ host }: Session<Location>, store: LockedStore, lease: Lease, reason?: string): void {
  removeLease(store, lease.address);
  noteFreed(store, lease.address, host.uptime());
  store.events.push({ ...leaseEvent("release", lease.address, lease, lease.record?.pod), reason });
}

/** The lease's netns is there, and the DEL names a different one. */
function namesAnotherNetns({ host }: Session<Location>, { record }: Lease, netnsPath: string): boolean {
  const netns = netnsOf(record?.sandbox);
  if (!netns || netnsPath === "" || netnsPath === netns.path || host.isPresent(netns).seen !== "yes") return false;
  return netnsOf(host.identifyForAdd(netnsPath, true))?.inode !== netns.inode;
}

/** An ID can come back. The late DEL of its old sandbox must not free the address of its new one. */
async function isMeantForEarlierSandbox(
  { host }: Session<Location>,
  { address, ifname, record }: Lease,
  netnsPath: string,
): Promise<boolean> {
  if (record?.replaces === netnsPath) return true;
  const links = await host.linksIn(record?.sandbox?.path ?? "").catch(() => undefined);
  return links?.some(({ name, cidrs }) => name === ifname || cidrs.map(addressOfCidr).includes(address)) ?? true;
}

/** Waits while a sweep is tearing the container down. Its rules are the sweep's until then, and must not be made anew. */
async function withContainer<Result>(
  session: Session<Location>,
  { containerId }: Owner,
  change: (store: LockedStore) => Result,
): Promise<Result> {
  for (;;) {
    const step = await withStore(session, (store) => {
      const running = findRunningSweep(store.paths);
      return running?.containers.includes(containerId) ? { running } : { result: change(store) };
    });
    if (!step.running) return step.result;
    await awaitSweepStep(session, step.running);
  }
}

async function releaseUnderLock(session: Session<Location>, owner: Owner, netnsPath: string): Promise<void> {
  const { log } = session;
  const disputed = await withContainer(session, owner, (store) => {
    const recorded = leasesOf(store, owner);
    // A damaged record may no longer name its container.
    return (recorded.length > 0 ? recorded : leasesOnDisk(session, owner)).filter((lease) => {
      if (namesAnotherNetns(session, lease, netnsPath)) return true;
      remove(session, store, lease);
      return false;
    });
  });
  for (const lease of disputed) {
    if (await isMeantForEarlierSandbox(session, lease, netnsPath)) {
      log(
        `kept ${lease.address}: this DEL names ${netnsPath}, but the address belongs to ${lease.record?.sandbox?.path ?? ""}`,
      );
    } else {
      await withContainer(session, owner, (store) =>
        isUnchanged(store, lease) ? remove(session, store, lease) : undefined,
      );
    }
  }
}

function removeFiles({ paths }: Session<Location>, { address }: Lease, mayTouchRecords: boolean): void {
  // The links are listed first: once the file is gone, the address may get a new lease and a new link.
  const links = (mayTouchRecords && bestEffort(() => listFolder(paths.links))) || [];
  unlessAbsent(() => fs.unlinkSync(leasePath(paths, address)));
  for (const link of links.filter((name) => name.startsWith(`${address}@`))) {
    bestEffort(() => fs.unlinkSync(`${paths.links}/${link}`));
  }
}

/** host-local's lock needs no disk space, and keeps a sweep from giving the address away under us. */
async function orWithoutRecords(
  session: Session<Location>,
  underLock: Promise<void>,
  leasesToGo: () => Lease[],
): Promise<void> {
  try {
    await underLock;
  } catch (error) {
    const { code } = toFailure(error);
    if (code === ErrorCode.tryAgain) throw error;
    await asHostLocal(session.paths, session.network.lockTimeout, () => {
      for (const lease of leasesToGo()) removeFiles(session, lease, code !== ErrorCode.newerStore);
    });
    session.log(`released without updating the records: ${messageOf(error)}`);
  }
}

export async function release(session: Session<Location>, owner: Owner, netnsPath: string): Promise<void> {
  const { leases, home } = session.paths;
  if (!unlessAbsent(() => fs.statSync(leases)) && !fs.existsSync(home)) return;
  await orWithoutRecords(session, releaseUnderLock(session, owner, netnsPath), () => leasesOnDisk(session, owner));
}

/** Undoes an ADD's own claim, before it has answered. */
export function giveBack(
  session: Session<Location>,
  owner: Owner,
  addresses: readonly string[],
  reason: string,
): Promise<void> {
  const isClaimed = ({ address }: Lease): boolean => addresses.includes(address);
  const underLock = withStore(session, (store) => {
    for (const lease of leasesOf(store, owner).filter(isClaimed)) remove(session, store, lease, reason);
  });
  return orWithoutRecords(session, underLock, () => leasesOnDisk(session, owner).filter(isClaimed));
}
