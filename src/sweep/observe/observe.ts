// Looks at the node once, and returns what it saw as a NodeView. It changes nothing.
import { formatCidr, parseAddress } from "../../core/address.ts";
import type { Network } from "../../core/config.ts";
import { fingerprintOf, netnsOf, type Attachment } from "../../core/lease.ts";
import { isInRanges } from "../../core/ranges.ts";
import type { ToolEnvironment } from "../../core/setup.ts";
import { formatSubnet } from "../../core/subnets.ts";
import type { Cache } from "../../host/runtime/cni-cache.ts";
import type { SweepHost } from "../../host/sweep-host.ts";
import { isInventoryDue } from "../../rules/due.ts";
import { mayHaveUnleased } from "../../rules/inventory.ts";
import type { ContainerProcess, NodeView, ObservedLease } from "../../rules/node-view.ts";
import type { Link, Process } from "../../rules/observations.ts";
import { findContainerProcesses } from "../../rules/owner-signs.ts";
import type { SweepRequest } from "../../rules/sweep-request.ts";
import { referenceNode } from "../../rules/visibility.ts";
import { isVethKnown } from "../../rules/wire-signs.ts";
import type { Session } from "../../store/session.ts";
import type { Snapshot } from "../snapshot.ts";
import { observeLeases, observeLostLeases, type Sources } from "./adopt.ts";
import { Namespaces } from "./namespaces.ts";
import { addAnswers } from "./questions.ts";
import { Runtimes } from "./runtimes.ts";
import * as survey from "./survey.ts";

export type SweepSession = Session<Network, SweepHost>;

/** A teardown needs more than the view: configs and environments, which may hold secrets. */
export interface Observation extends Pick<Cache, "chainedDels"> {
  readonly view: NodeView;
  readonly runtimeEnvironments: readonly ToolEnvironment[];
}

function deepFreeze<Value>(value: Value): Value {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value)) {
    Object.values(Object.freeze(value)).forEach(deepFreeze);
  }
  return value;
}

/** The network's own, and one around each lease that lies outside them. */
function subnetsOf({ rangeSets }: Network, { leases }: Snapshot): string[] {
  const outside = leases
    .filter(({ address }) => !isInRanges(rangeSets, address))
    .flatMap(({ address }) => parseAddress(address) ?? []);
  const around = outside.map((address) => formatSubnet({ address, prefix: address.family === 4 ? 8 : 16 }));
  return [...new Set([...rangeSets.flat().map(({ subnet }) => formatCidr(subnet)), ...around])];
}

async function readSources(
  { host, network }: SweepSession,
  snapshot: Snapshot,
  { caller }: SweepRequest,
): Promise<Sources> {
  const leasedIds = new Set(snapshot.leases.map(({ containerId }) => containerId));
  const cache = host.readCache(network, caller.kind === "add" ? leasedIds : undefined);
  const [newest] = cache.entries.toSorted((one, other) => other.modified - one.modified);
  return {
    host,
    snapshot,
    cache,
    place: host.place(),
    node: referenceNode(host.identity(), snapshot.note, caller),
    wiring: network.wiring ?? snapshot.setups.latest?.wiring ?? newest?.wiring,
    namespaces: await Namespaces.find(host, subnetsOf(network, snapshot)),
    isInRange: (address) => isInRanges(network.rangeSets, address),
  };
}

/** A sweeper can start late. An ADD that has got its address since, or lost its netns, says nothing of the present. */
function findAddInHand({ host, snapshot }: Sources, { add, scope }: SweepRequest): Attachment | undefined {
  // An ADD waits for the end of a mere look.
  if (!add || scope === "look") return add?.attachment;
  const { containerId, sandbox } = add.attachment;
  const leases = snapshot.leases.filter((lease) => lease.containerId === containerId);
  const hasClaimed = leases.some((lease) => !add.earlierLeases.includes(fingerprintOf(lease)));
  const hasEnded = netnsOf(sandbox) !== undefined && host.isPresent(sandbox).seen === "no";
  return hasClaimed || hasEnded ? undefined : add.attachment;
}

/** The ADD in hand is a plugin at work too, but on the container's next sandbox. */
function containerProcessesOf(
  processes: readonly Process[],
  leases: readonly ObservedLease[],
  addInHand: Attachment | undefined,
): ContainerProcess[] {
  const isInHand = ({ plugin }: Process): boolean =>
    plugin?.command === "ADD" && plugin.containerId === addInHand?.containerId;
  const others = processes.filter((process) => !isInHand(process));
  return findContainerProcesses(others, new Set(leases.map(({ lease }) => lease.containerId)));
}

export async function observe(session: SweepSession, snapshot: Snapshot, request: SweepRequest): Promise<Observation> {
  const { host, network } = session;
  const { caller, trigger, add } = request;
  const { note, isDirectoryUnknown, setups } = snapshot;
  const now = { self: host.identity(), uptime: host.uptime(), awake: host.awake() };
  const isInventory = isDirectoryUnknown || isInventoryDue(note, now, add?.attachment);
  const seeksUnleased = mayHaveUnleased({ isInventory, note });

  const sources = await readSources(session, snapshot, request);
  const { namespaces, place, node, wiring } = sources;
  const addInHand = findAddInHand(sources, request);
  const leased = await observeLeases(sources, snapshot.leases);
  const leases = [...leased, ...(await observeLostLeases(sources, leased))];

  if (request.entersAll) await namespaces.readAddresses(namespaces.inodes());
  await survey.readCarriers(sources, leases);
  const mayHaveUntracedVeth = ({ cache, lease, isPresent }: ObservedLease): boolean =>
    !isVethKnown(cache) && (isPresent.seen === "no" || !lease.file);
  const traced = seeksUnleased || !note || leases.some(mayHaveUntracedVeth) ? await survey.findUntraced(sources) : [];
  const gone = await survey.awaitDyingVeths(sources, leases, traced, trigger);
  const exists = ({ name }: Link): boolean => !gone.has(name);
  const untraced = traced.filter(exists);
  const unseenSandbox = seeksUnleased
    ? (survey.describeUntraced(sources, untraced, network.rangeSets) ??
      (await survey.describeOwnStack(sources, leases, netnsOf(addInHand?.sandbox)?.inode)))
    : undefined;
  const kernelSockets = await survey.readKernelSockets(sources, leases);
  // A process that started during the look is in this second scan, and one that ended is in the first.
  const [first, last] = [namespaces.scan, await host.scanProcesses()];

  const seen: NodeView = {
    ...{ caller, trigger, ...now, place, node, note, isDirectoryUnknown, isInventory, wiring, leases },
    addInHand: addInHand && { ...addInHand, environment: {} },
    ownSandbox: add?.ownSandbox,
    processes: containerProcessesOf([...first.processes, ...last.processes], leases, addInHand),
    processProblem: first.problem ?? last.problem,
    wordsProblem: first.wordsProblem ?? last.wordsProblem,
    hostNetns: namespaces.hostNetns,
    namespaces: namespaces.describe(last, kernelSockets),
    holders: namespaces.holderScan.holders,
    holderProblem: namespaces.holderScan.problem,
    links: namespaces.links.filter(exists),
    untraced,
    wireProblem: namespaces.problem,
    unseenSandbox,
    mayProbeRange: request.scope !== "look",
  };
  const callingRuntime = add?.attachment.isCri ? add.attachment.asker : undefined;
  const hints = { runtimeEndpoint: network.runtimeEndpoint, setups, caller: callingRuntime };
  return {
    view: deepFreeze(await addAnswers(session, seen, new Runtimes(host, last.processes, hints))),
    chainedDels: sources.cache.chainedDels,
    runtimeEnvironments: last.processes.flatMap(({ isOfNode, environment }) =>
      isOfNode && environment ? [environment] : [],
    ),
  };
}
