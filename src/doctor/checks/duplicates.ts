// Addresses that two namespaces carry, or that are in use with no lease: what deleting the lease directory leaves.
import fs from "node:fs";
import { parseAddress } from "../../core/address.ts";
import { podName } from "../../core/lease.ts";
import { isUsable } from "../../core/next-address.ts";
import { isInRanges, rangeFor } from "../../core/ranges.ts";
import { plural } from "../../core/text.ts";
import { reachTest } from "../../rules/reach.ts";
import { indexView, type ViewIndex } from "../../rules/view-index.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, ok, orElse, some, type Finding } from "../finding.ts";
import { commandFor, forEachNetwork, partialView, rangesUnknown, type Inspection } from "../facts/inspection.ts";

/** Names a netns by its pod, its path or a process, whichever are known. */
function netnsNamer({ view, namespaces, links }: ViewIndex): (inode: number) => string {
  return (inode) => {
    if (inode === view.hostNetns) return "the node itself";
    const veths = links.byNetns.get(inode) ?? [];
    const owner = view.leases.find(({ cache }) => veths.some(({ name }) => cache?.hostInterfaces.includes(name)));
    const pod = podName(owner?.cache?.pod);
    const path = namespaces.get(inode)?.paths[0] ?? `net:[${inode}]`;
    return pod === undefined ? `netns ${path}` : `pod ${pod} in netns ${path}`;
  };
}

function isAllocatable({ session: { network } }: Inspection, text: string): boolean {
  const address = parseAddress(text);
  const range = address && rangeFor(network.rangeSets.flat(), address);
  return address !== undefined && range !== undefined && isUsable(range, network.exclude, address);
}

function carriersInRange({ session, held }: Inspection, { carriers }: ViewIndex): [string, readonly number[]][] {
  const leased = new Set(held.map(({ address }) => address));
  return [...carriers].filter(([address]) => leased.has(address) || isInRanges(session.network.rangeSets, address));
}

function checkNetwork(inspection: Inspection, all: readonly Inspection[]): Finding[] {
  const { session, look, held } = inspection;
  const { name, rangeSets } = session.network;
  const { inUse } = look.plan.inventory;
  const index = indexView(look.view);
  const nameOf = netnsNamer(index);
  const leases = new Map(held.map((judgement) => [judgement.lease.address, judgement]));
  const reaches = reachTest(index, look.view);
  const carried = carriersInRange(inspection, index).map(
    ([address, inodes]) => [address, inodes.filter(reaches)] as const,
  );
  // Asked of the disk again, because a pod may have started since the leases were read.
  const hasFile = (address: string): boolean =>
    leases.get(address)?.lease.file !== undefined ||
    all.some((other) => fs.existsSync(`${other.session.paths.leases}/${address}`));
  const sweep = commandFor(session, "sweep");
  const findings: Finding[] = [];

  for (const [address, inodes] of carried.filter(([, carriers]) => carriers.length > 1)) {
    findings.push(
      fail(
        `${name}: ${address} is in ${inodes.length} namespaces: ${some(inodes.map(nameOf))}`,
        `Run ${sweep}, which fences ghosts. Delete the pods that still share the address, so that they get new ones, and remove a netns that no pod owns with \`ip netns delete\`.`,
      ),
    );
  }

  const unleased = new Map<string, string>();
  for (const [address, inodes] of carried) {
    const sandboxes = inodes.filter((inode) => inode !== index.hostNetns);
    if (sandboxes.length === 0 || !isAllocatable(inspection, address)) continue;
    const isAnothers = inodes.length === 1 && leases.has(address) && inUse.some((used) => used.address === address);
    if (!hasFile(address)) unleased.set(address, some(sandboxes.map(nameOf)));
    else if (isAnothers) unleased.set(address, `${some(sandboxes.map(nameOf))}; the lease is another sandbox's`);
  }
  // gVisor and Kata take the address off the interface, so only libcni's cache tells of theirs.
  for (const { lease, record } of held.filter(({ lease }) => !hasFile(lease.address) && !unleased.has(lease.address))) {
    unleased.set(lease.address, podName(record.pod) ?? `container ${lease.containerId}`);
  }
  if (unleased.size > 0) {
    const evidence = some([...unleased].map(([address, user]) => `${address} (${user})`));
    findings.push(
      fail(
        `${name}: ${plural(unleased.size, "address is", "addresses are")} in use with no lease, so host-local would hand them out again: ${evidence}`,
        `Run ${sweep}, which puts back each lease whose owner is known. Delete the pods that are still named here afterwards, so that they get new leases.`,
      ),
    );
  }

  findings.push(...partialView(inspection));
  if (rangeSets.length === 0) {
    findings.push(
      rangesUnknown(`${name}: its ranges are not known, so an address in use with no lease cannot be told`),
    );
  }
  return orElse(findings, ok(`${name}: each address in use has one namespace and a lease`));
}

export async function checkDuplicates(facts: Facts): Promise<Finding[]> {
  const inspections = await facts.inspections();
  return forEachNetwork(inspections, (inspection) => checkNetwork(inspection, inspections.values));
}
