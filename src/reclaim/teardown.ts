// Finishes the teardown that never came, so that a freed lease leaves nothing that grows or hurts its next owner.
import { messageOf } from "../core/errors.ts";
import type { ToolEnvironment } from "../core/setup.ts";
import { TimeLimitFailure } from "../host/tools.ts";
import type { ChainedDel } from "../rules/observations.ts";
import { runningPlugin } from "../rules/owner-signs.ts";
import { isUnchanged, readLeasesOf, readStore } from "../store/store.ts";
import { attempt, type Fencing } from "./fence.ts";
import { bySandbox, sandboxKeyOf, type Assessment, type Judgement } from "./judge.ts";
import { describeLease } from "./sweep-log.ts";

const LEFTOVERS = { portmap: "hostPort rules", firewall: "firewall rules", bandwidth: "ifb device" } as const;

/** The sandboxes that stay, though they have the target's container ID. */
function namesakesOf(
  { judgements, displaced }: Assessment,
  { lease }: Judgement,
  going: ReadonlySet<Judgement>,
): Judgement[] {
  return [...judgements, ...displaced].filter(
    (other) => other.lease.containerId === lease.containerId && !going.has(other),
  );
}

/** Another call is adding the ID again, or deleting it. */
const isAnotherCallAtWork = ({ survey }: Assessment, { lease }: Judgement): boolean =>
  runningPlugin(survey.scans, lease.containerId) !== undefined;

/** The runtime's own DEL may have come since, and a new sandbox with the ID or the address. */
function hasChangedSince({ session, snapshot }: Assessment, { lease: { containerId } }: Judgement): boolean {
  const store = readStore(session.paths);
  const before = snapshot.leases.filter((lease) => lease.containerId === containerId);
  return readLeasesOf(store, containerId).length > before.length || !before.every((lease) => isUnchanged(store, lease));
}

/** The caller was only assumed to be the node. If it is not, the cache is what lets the node put the leases back. */
function isNodeAssumed({ session, snapshot: { note } }: Assessment, { record }: Judgement): boolean {
  const { boot, hostNetns } = session.host.identity();
  const knownNode = record.origin === "add" && record.node.boot === boot ? record.node : note?.node;
  return knownNode !== undefined && knownNode.hostNetns !== hostNetns;
}

/** firewall's rules go by address, and the others' by container ID. Those that may be somebody else's by now stay. */
function delsFor(
  assessment: Assessment,
  group: readonly Judgement[],
  going: ReadonlySet<Judgement>,
): readonly ChainedDel[] {
  const target = group.find(({ cache }) => cache?.chainedDels.length);
  if (!target?.cache || target.evidence.isFromOtherBoot) return [];
  if (isNodeAssumed(assessment, target) || isAnotherCallAtWork(assessment, target)) return [];
  const sharers = [...assessment.displaced.filter((other) => !going.has(other)), ...assessment.inUse];
  const hasAddressesToItself = target.cache.addresses.every(
    (address) =>
      group.some((own) => own.address === address && own.lease.file) &&
      !sharers.some((other) => other.address === address),
  );
  const namesakes = namesakesOf(assessment, target, going);
  return target.cache.chainedDels.filter(({ type }) =>
    type === "firewall"
      ? hasAddressesToItself
      : !namesakes.some(({ cache }) => cache?.chainedDels.some((del) => del.type === type)),
  );
}

function guessEnvironments({ attachment, survey, snapshot }: Assessment): ToolEnvironment[] {
  const ofRuntimes = (survey.scans.at(-1)?.processes ?? [])
    .filter(({ isOfNode }) => isOfNode)
    .map(({ environment }) => environment);
  return [attachment?.environment, ...ofRuntimes, snapshot.setups.latest?.environment].filter(
    (each) => each !== undefined,
  );
}

async function runDel(
  { host, assessment }: Fencing,
  target: Judgement,
  del: ChainedDel,
  cniPath: string | undefined,
): Promise<void> {
  const { lease, record, setup } = target;
  if (hasChangedSince(assessment, target)) return;
  const cniPaths = [record.cniPath ?? "", cniPath ?? "", assessment.snapshot.cniPath ?? ""];
  try {
    await host.runChainedDel(del, {
      owner: lease,
      cniPaths,
      environment: setup?.environment,
      guesses: guessEnvironments(assessment),
    });
  } catch (error) {
    // Only a host port can hurt the next owner. What merely ran out of time is worth another try.
    if (del.type === "portmap" || error instanceof TimeLimitFailure) throw error;
    assessment.session.log(`cannot delete the ${LEFTOVERS[del.type]} of ${describeLease(target)}: ${messageOf(error)}`);
  }
}

export interface TeardownOptions {
  readonly cniPath?: string | undefined;
  /** Called for each lease that is then ready to be freed. */
  readonly onCleared?: ((address: string) => void) | undefined;
}

/** Neighbour entries, and what the chain's other plugins made. A reboot has cleared both. */
export async function clearTraces(
  fencing: Fencing,
  targets: readonly Judgement[],
  { cniPath, onCleared }: TeardownOptions,
): Promise<void> {
  const { host, assessment, problems } = fencing;
  const answered = targets.filter(({ evidence, standing }) => !evidence.isFromOtherBoot && standing !== "unused");
  if (answered.length > 0) {
    await attempt(fencing, answered, "delete its neighbour entry", () =>
      host.forgetNeighbours(answered.map(({ address }) => address)),
    );
  }
  const going = new Set(targets);
  const work = [...bySandbox(targets).values()].map((group) => ({ group, dels: delsFor(assessment, group, going) }));
  // One at a time, since iptables has a single lock. Those that need no plugin go first, so that none waits for that lock.
  for (const { group, dels } of [
    ...work.filter((each) => each.dels.length === 0),
    ...work.filter((each) => each.dels.length > 0),
  ]) {
    const [target] = group;
    const isInTrouble = (): boolean => group.some((each) => problems.has(sandboxKeyOf(each)));
    for (const del of dels) {
      if (target && !isInTrouble()) {
        await attempt(fencing, group, `delete its ${LEFTOVERS[del.type]}`, () => runDel(fencing, target, del, cniPath));
      }
    }
    if (!isInTrouble()) for (const { address, lease } of group) if (lease.file ?? lease.record) onCleared?.(address);
  }
}

/** libcni's entry and flannel's saved config. `began` is a wall-clock time from before the evidence was gathered. */
export function removeRuntimeFiles(
  assessment: Assessment,
  target: Judgement,
  going: ReadonlySet<Judgement>,
  began: number,
): void {
  const { session, attachment } = assessment;
  const { lease, cache } = target;
  if (attachment?.containerId === lease.containerId || isAnotherCallAtWork(assessment, target)) return;
  if (isNodeAssumed(assessment, target)) return;
  try {
    if (cache) session.host.removeCacheEntry(cache);
  } catch (error) {
    // With the entry, the sandbox's late DEL would remove the next owner's firewall rules.
    if (cache?.chainedDels.some(({ type }) => type === "firewall")) throw error;
    session.log(`cannot remove libcni's entry of ${describeLease(target)}: ${messageOf(error)}`);
  }
  if (namesakesOf(assessment, target, going).length > 0) return;
  session.host.removeFlannelConfig(session.network.name, lease.containerId, cache?.flannelDataDir, began);
}
