// Before a ghost's lease is freed, nothing may answer for its address.
import { addressOfCidr } from "../core/address.ts";
import { ErrorCode, Failure } from "../core/errors.ts";
import { netnsOf, type Netns } from "../core/lease.ts";
import { inParallel } from "../host/tools.ts";
import { anyOf, problemSign } from "../rules/evidence.ts";
import { presentInode, sandboxKeyOf } from "../rules/node-view.ts";
import type { Link } from "../rules/observations.ts";
import { findContainerProcesses, ownerAmong, threadSign } from "../rules/owner-signs.ts";
import type { Judgement } from "../rules/plan.ts";
import { vethsOf } from "../rules/wire-signs.ts";
import type { Sweep } from "./hold.ts";
import { EvidenceChanged } from "./ledger.ts";
import { awaitLinksGone } from "./link-wait.ts";

/** Deletes whatever carries the address in that netns, and the interface `ifname` unless a later sandbox's address is on it. */
export async function deleteInterfaces(sweep: Sweep, inode: number, address: string, ifname?: string): Promise<void> {
  const { host } = sweep.session;
  if (inode === host.hostNetns()) throw new Failure(ErrorCode.io, "it is in the node's own network namespace");
  const netnsPath = sweep.index.namespaces.get(inode)?.paths.find((path) => host.inodeAt(path) === inode);
  if (netnsPath === undefined) throw new EvidenceChanged(`netns net:[${inode}] is out of reach`);
  for (const link of await host.linksIn(netnsPath)) {
    const cidr = link.cidrs.find((candidate) => addressOfCidr(candidate) === address);
    const isBare = link.name === ifname && link.cidrs.every((candidate) => candidate.startsWith("fe80:"));
    sweep.lock.assertHeld();
    if (link.name !== "lo" && (cidr !== undefined || isBare)) await host.deleteLink(link, netnsPath);
    else if (cidr !== undefined) await host.deleteAddress(cidr, link, netnsPath);
  }
}

/** A link is known by its index and its peer: Calico gives the veth of a pod's next sandbox the same name. */
const isAmong = (links: readonly Link[], { index, peerIndex }: Link): boolean =>
  links.some((link) => link.index === index && link.peerIndex === peerIndex);

/** `present` are the node's links as they were listed a moment ago. */
export async function deleteVeths(
  { session: { host }, lock }: Sweep,
  veths: readonly Link[],
  present: readonly Link[],
): Promise<void> {
  for (const veth of veths.filter((each) => isAmong(present, each))) {
    lock.assertHeld();
    try {
      await host.deleteLink(veth);
    } catch (error) {
      if (isAmong(await host.nodeLinks([]), veth)) throw error;
    }
  }
}

/** Asking the runtime can take seconds, so the processes are read once more. Resolves to a check for each ghost. */
async function scanForOwners(sweep: Sweep, ghosts: readonly Judgement[]): Promise<(ghost: Judgement) => void> {
  const { processes, threads, problem, wordsProblem } = await sweep.session.host.scanProcesses();
  const inHand = sweep.view.addInHand?.containerId;
  const found = findContainerProcesses(processes, new Set(ghosts.map(({ lease }) => lease.containerId)));
  const others = found.filter(({ containerId, command }) => containerId !== inHand || command !== "ADD");
  const ofContainer = Map.groupBy(others, ({ containerId }) => containerId);
  return (ghost) => {
    const owner = anyOf(
      threadSign(threads.get(presentInode(ghost) ?? 0)?.[0]?.pid),
      ownerAmong(ofContainer.get(ghost.lease.containerId)),
      problemSign(problem ?? wordsProblem),
    );
    if (owner.seen !== "no") throw new EvidenceChanged(owner.detail);
  };
}

function verifiedNetns({ session }: Sweep, { record }: Judgement): Netns {
  const netns = netnsOf(record.sandbox);
  if (netns && session.host.isPresent(netns).seen === "yes") return netns;
  throw new EvidenceChanged("its netns has changed since it was judged");
}

/** A veth that outlasts the unmount shows that something still holds its netns, which may be a new owner. */
async function deleteStayingVeths(sweep: Sweep, veths: ReadonlyMap<Judgement, readonly Link[]>): Promise<void> {
  const ghosts = [...veths.keys()];
  await sweep.ledger.attempt(ghosts, "delete its veth", async () => {
    const present = await sweep.session.host.nodeLinks([]);
    const assertNoOwner = await scanForOwners(sweep, ghosts);
    await inParallel(veths, ([ghost, own]) =>
      sweep.ledger.attempt([ghost], "delete its veth", async () => {
        if (own.some((veth) => isAmong(present, veth))) assertNoOwner(ghost);
        await deleteVeths(sweep, own, present);
      }),
    );
  });
}

/** Unmounting is ten times faster than deleting a link, and the veth's going proves that the netns went. */
export async function fenceGhosts(sweep: Sweep, leases: readonly Judgement[]): Promise<void> {
  const { session, view, plan, index, ledger } = sweep;
  const ghosts = leases.filter(({ verdict, action }) => verdict.state === "ghost" && action.kind === "free");
  if (ghosts.length === 0) return;
  // A netns stays mounted while another lease has it, until the last of them is fenced.
  const doomed = new Set(ghosts);
  const staying = [...plan.judgements, ...plan.displaced].filter(
    (each) => !doomed.has(each) && ledger.outcomeOf(each) !== "freed",
  );
  const keptInodes = new Set(staying.map(presentInode));
  const assertNoOwner = await scanForOwners(sweep, ghosts);
  const veths = new Map<Judgement, readonly Link[]>();
  const toUnmount = new Map<Judgement, Netns>();

  // A sandbox's leases, one for each family, share an interface. They must not race to delete it.
  await inParallel(Map.groupBy(ghosts, sandboxKeyOf).values(), (group) =>
    ledger.attempt(group, "delete its interface", async () => {
      for (const ghost of group) {
        const netns = verifiedNetns(sweep, ghost);
        assertNoOwner(ghost);
        // GC speaks for one attachment, and the netns may serve other networks.
        const mayUnmount = view.caller.kind !== "gc" && !keptInodes.has(netns.inode);
        const own = vethsOf(index.links, ghost, netns.inode).filter(({ leadsTo }) => leadsTo === netns.inode);
        if (mayUnmount && own.length > 0) veths.set(ghost, own);
        else await deleteInterfaces(sweep, netns.inode, ghost.address, ghost.lease.ifname);
        if (mayUnmount) toUnmount.set(ghost, netns);
      }
    }),
  );

  const fenced = ledger.open(ghosts);
  const names = fenced.flatMap((ghost) => veths.get(ghost) ?? []).map(({ name }) => name);
  sweep.lock.assertHeld();
  // If the unmount fails, deleting the veths silences the ghosts just as well.
  const stayed = await session.host.unmountNamespaces(fenced.flatMap((ghost) => toUnmount.get(ghost) ?? [])).then(
    () => awaitLinksGone(session.host, names, view.trigger),
    () => new Set(names),
  );
  await deleteStayingVeths(sweep, new Map([...veths].filter(([, own]) => own.some(({ name }) => stayed.has(name)))));
}
