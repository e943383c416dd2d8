// Before a ghost's lease is freed, nothing may answer for its address.
import { messageOf } from "../core/errors.ts";
import { netnsOf, type Netns } from "../core/lease.ts";
import type { Host } from "../host/host.ts";
import { inParallel } from "../host/tools.ts";
import { anyOf } from "../rules/evidence.ts";
import type { ProcessScan } from "../rules/observations.ts";
import { idSign, scanSign, threadSign } from "../rules/owner-signs.ts";
import { vethsOf } from "../rules/wire-signs.ts";
import { presentInode } from "./collect/adopt.ts";
import { addressOfCidr } from "./collect/namespaces.ts";
import { bySandbox, sandboxKeyOf, type Assessment, type Judgement } from "./judge.ts";
import { awaitLinksGone } from "./link-wait.ts";

export interface Fencing {
  readonly host: Host;
  readonly assessment: Assessment;
  /** Why each sandbox could not be dealt with. All its leases stay. */
  readonly problems: Map<string, string>;
}

/** One sandbox's trouble is that sandbox's alone. */
export async function attempt(
  { problems }: Fencing,
  targets: readonly Judgement[],
  what: string,
  step: () => Promise<void>,
): Promise<void> {
  try {
    await step();
  } catch (error) {
    for (const target of targets) problems.set(sandboxKeyOf(target), `cannot ${what}: ${messageOf(error)}`);
  }
}

/** Deletes whatever carries the address in that netns, and the interface `ifname` unless a later sandbox's address is on it. */
export async function deleteInterfaces(
  { host, assessment }: Fencing,
  inode: number,
  address: string,
  ifname?: string,
): Promise<void> {
  if (inode === host.hostNetns()) throw new Error("it is in the node's own network namespace");
  const netnsPath = assessment.namespaces.pathOf(inode);
  if (netnsPath === undefined) throw new Error(`netns net:[${inode}] is out of reach`);
  for (const { name, cidrs } of await host.linksIn(netnsPath)) {
    const cidr = cidrs.find((candidate) => addressOfCidr(candidate) === address);
    const isBare = cidrs.every((candidate) => candidate.startsWith("fe80:"));
    if (name !== "lo" && (cidr !== undefined || (name === ifname && isBare))) await host.deleteLink(name, netnsPath);
    else if (cidr !== undefined) await host.deleteAddress(cidr, name, netnsPath);
  }
}

export async function deleteVeth(host: Host, name: string): Promise<void> {
  try {
    await host.deleteLink(name);
  } catch (error) {
    if (host.nodeLinkNames().has(name)) throw error;
  }
}

/** Asking the runtime can take seconds, so the netns and the processes are looked at once more. */
function verifiedNetns(host: Host, { lease, record }: Judgement, scan: ProcessScan): Netns {
  const netns = netnsOf(record.sandbox);
  if (!netns || host.isPresent(netns).seen !== "yes") throw new Error("its netns has changed since it was judged");
  const owner = anyOf(threadSign([scan], netns.inode), idSign([scan], lease.containerId), scanSign([scan], true));
  if (owner.seen !== "no") throw new Error(owner.detail);
  return netns;
}

/** Unmounting is ten times faster than deleting a link, and the veth's going proves that the netns went. */
export async function fenceGhosts(fencing: Fencing, ghosts: readonly Judgement[]): Promise<void> {
  const { host, assessment } = fencing;
  const doomed = new Set(ghosts);
  const keptInodes = new Set(
    [...assessment.judgements, ...assessment.displaced].filter((other) => !doomed.has(other)).map(presentInode),
  );
  const scan = await host.scanProcesses();
  const veths = new Map<readonly Judgement[], string[]>();
  const toUnmount: Netns[] = [];

  // A sandbox's leases, one for each family, share an interface. They must not race to delete it.
  await inParallel(bySandbox(ghosts).values(), (group) =>
    attempt(fencing, group, "delete its interface", async () => {
      const names = new Set<string>();
      const unmountable: Netns[] = [];
      for (const ghost of group) {
        const netns = verifiedNetns(host, ghost, scan);
        // GC speaks for one attachment, and the netns may serve other networks.
        const mayUnmount = assessment.caller.kind !== "gc" && !keptInodes.has(netns.inode);
        const own = vethsOf(assessment.survey.links, ghost, netns.inode).filter(
          ({ leadsTo }) => leadsTo === netns.inode,
        );
        if (mayUnmount && own.length > 0) own.forEach(({ name }) => names.add(name));
        else await deleteInterfaces(fencing, netns.inode, ghost.address, ghost.lease.ifname);
        if (mayUnmount) unmountable.push(netns);
      }
      veths.set(group, [...names]);
      toUnmount.push(...unmountable);
    }),
  );

  const names = [...veths.values()].flat();
  // If the unmount fails, deleting the veths silences the ghosts just as well.
  const stayed = await host.unmountNamespaces(toUnmount).then(
    () => awaitLinksGone(host, names, assessment.occasion),
    () => new Set(names),
  );
  await inParallel(veths, ([group, own]) =>
    attempt(fencing, group, "delete its veth", async () => {
      for (const name of own) if (stayed.has(name)) await deleteVeth(host, name);
    }),
  );
}
