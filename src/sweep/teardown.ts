// Finishes the teardown that never came, so that a freed lease leaves nothing that grows or hurts its next owner.
import { ErrorCode, Failure } from "../core/errors.ts";
import { fingerprintOf } from "../core/lease.ts";
import type { Environments } from "../host/runtime/leftovers.ts";
import { TimeLimitFailure } from "../host/tools.ts";
import { isLost } from "../rules/node-view.ts";
import type { ChainedDel, HostPortRule } from "../rules/observations.ts";
import type { Judgement } from "../rules/plan.ts";
import { isRuntimeProgram } from "../rules/runtime.ts";
import { readAllLeases, readStore } from "../store/store.ts";
import { announceHold, type Sweep } from "./hold.ts";
import { EvidenceChanged } from "./ledger.ts";

const LEFTOVERS = { portmap: "hostPort rules", firewall: "firewall rules", bandwidth: "ifb device" } as const;

export class Teardown {
  private readonly sweep: Sweep;
  /** The sandboxes that stay, by their container ID. */
  private readonly staying: ReadonlyMap<string, readonly Judgement[]>;
  /** The addresses that some sandbox has without the lease. */
  private readonly shared: ReadonlySet<string>;
  private readonly listings = new Map<string, Promise<Map<string, HostPortRule[]>>>();

  constructor(sweep: Sweep, going: ReadonlySet<Judgement>) {
    const { judgements, displaced, inventory } = sweep.plan;
    const stays = (lease: Judgement): boolean => !going.has(lease);
    this.sweep = sweep;
    this.staying = Map.groupBy([...judgements, ...displaced].filter(stays), ({ lease }) => lease.containerId);
    this.shared = new Set([...displaced.filter(stays), ...inventory.inUse].map(({ address }) => address));
  }

  private allDelsOf({ cache }: Judgement): readonly ChainedDel[] {
    return (cache && this.sweep.chainedDels.get(cache.file)) ?? [];
  }

  /** Another call is adding the ID again, or deleting it. */
  private isPluginAtWork({ lease }: Judgement): boolean {
    return this.sweep.index.processes.get(lease.containerId)?.some(({ role }) => role === "plugin") ?? false;
  }

  /** A reboot has cleared the rules. Those that go by container ID stay while a sandbox with that ID may need them. */
  delsOf(target: Judgement): ChainedDel[] {
    if (target.evidence.isFromOtherBoot || this.isPluginAtWork(target)) return [];
    const ofNamesakes = (this.staying.get(target.lease.containerId) ?? []).flatMap((other) => this.allDelsOf(other));
    return this.allDelsOf(target).filter(({ type }) =>
      type === "firewall" ? target.lease.file !== undefined : !ofNamesakes.some((del) => del.type === type),
    );
  }

  /** With no cache entry there is no DEL to replay. CRI-O has an entry, but makes the rules itself. */
  mayHaveOtherHostPorts(target: Judgement): boolean {
    const { cache, record, evidence } = target;
    if (evidence.isFromOtherBoot || isLost(target)) return false;
    const runtime = record.asker?.executable ?? "";
    const mayBeCrio = record.cri && (runtime.endsWith("/crio") || !isRuntimeProgram(runtime));
    return !cache || (mayBeCrio && !this.allDelsOf(target).some(({ type }) => type === "portmap"));
  }

  private environmentsOf({ record }: Judgement): Environments {
    const { request, runtimeEnvironments, snapshot } = this.sweep;
    const guesses = [
      request.add?.attachment.environment ?? [],
      runtimeEnvironments,
      snapshot.setups.latest?.environment ?? [],
    ];
    return { environment: snapshot.setups.byId.get(record.setup ?? "")?.environment, guesses: guesses.flat() };
  }

  /** The rules are listed once: a dead sandbox gets no new ones. */
  async hostPortsOf(target: Judgement): Promise<readonly HostPortRule[]> {
    if (!this.mayHaveOtherHostPorts(target)) return [];
    const [isIpv6, environments] = [target.address.includes(":"), this.environmentsOf(target)];
    const key = JSON.stringify([isIpv6, environments.environment]);
    const listing =
      this.listings.get(key) ??
      this.sweep.session.host
        .findHostPorts(isIpv6, environments)
        .then((rules) => Map.groupBy(rules, ({ address }) => address));
    this.listings.set(key, listing);
    return (await listing).get(target.address) ?? [];
  }

  /** Or the node would send to the dead sandbox's MAC. A reboot or a DEL has left no entry. */
  async forgetNeighbours(held: readonly Judgement[]): Promise<void> {
    const { ledger, session } = this.sweep;
    const answered = ledger
      .open(held)
      .filter(({ evidence, fileState }) => !evidence.isFromOtherBoot && fileState !== "unused");
    const addresses = answered.map(({ address }) => address);
    await ledger.attempt(answered, "delete its neighbour entry", () => session.host.forgetNeighbours(addresses));
  }

  /** The IDs that have got a new lease since the look. The rules under such an ID are the new sandbox's. */
  private idsThatCameBack(): Set<string> {
    const { session, view } = this.sweep;
    const known = new Set(view.leases.flatMap(({ lease, record }) => [record.token, fingerprintOf(lease)]));
    const now = readAllLeases(readStore(session.paths));
    return new Set(
      now
        .filter((lease) => !known.has(lease.record?.token ?? fingerprintOf(lease)))
        .map(({ containerId }) => containerId),
    );
  }

  private async runDel(target: Judgement, del: ChainedDel, held: readonly Judgement[]): Promise<void> {
    const { session, request, snapshot, ledger } = this.sweep;
    const what = `delete its ${LEFTOVERS[del.type]}`;
    try {
      await session.host.runChainedDel(del, {
        ...this.environmentsOf(target),
        owner: target.lease,
        cniPaths: [target.record.cniPath ?? "", request.cniPath ?? "", snapshot.cniPath ?? ""],
        onStart: (pid) => announceHold(this.sweep, held, pid),
      });
    } catch (error) {
      // Only a host port can hurt the next owner. What merely ran out of time is worth another try.
      if (del.type === "portmap" || error instanceof TimeLimitFailure) ledger.fail([target], what, error);
      else ledger.warn(target, what, error);
    }
  }

  /** A host port goes by address alone, so it may be the other sandbox's. A ghost's own answer ends with its fence. */
  private assertUnshared({ address, verdict }: Judgement): void {
    if (!this.shared.has(address)) return;
    const message = "another sandbox may have the same address";
    throw verdict.state === "ghost" ? new EvidenceChanged(message) : new Failure(ErrorCode.io, message);
  }

  /** What the chain's other plugins made for these leases, which have to be held. */
  async deleteRules(held: readonly Judgement[]): Promise<void> {
    const { session, ledger } = this.sweep;
    // firewall's rules go by address, so they stay if any of the sandbox's addresses may be somebody else's by now.
    const isOwn = (address: string): boolean =>
      !this.shared.has(address) && held.some((own) => own.address === address && own.lease.file);
    const cameBack = this.idsThatCameBack();
    const oneForEachEntry = new Map(held.map((target) => [target.cache?.file, target]));
    for (const target of oneForEachEntry.values()) {
      for (const del of this.delsOf(target)) {
        const isSafe =
          del.type === "firewall" ? target.cache?.addresses.every(isOwn) : !cameBack.has(target.lease.containerId);
        if (isSafe && !ledger.obstacleTo(target)) await this.runDel(target, del, held);
      }
    }
    for (const target of ledger.open(held)) {
      await ledger.attempt([target], "delete its host port", async () => {
        for (const rule of await this.hostPortsOf(target)) {
          this.assertUnshared(target);
          await session.host.deleteHostPort(rule, (pid) => announceHold(this.sweep, held, pid));
        }
      });
    }
  }

  /** libcni's entries and flannel's saved config. Those that were written after the look began stay. */
  removeRuntimeFiles(target: Judgement): void {
    const { session, request, ledger, beganAt } = this.sweep;
    const { lease, cache } = target;
    if (request.add?.attachment.containerId === lease.containerId || this.isPluginAtWork(target)) return;
    try {
      if (cache) session.host.removeCacheEntry(cache);
    } catch (error) {
      // With the entry, the sandbox's late DEL would remove the next owner's firewall rules.
      const what = "remove libcni's entry";
      if (this.allDelsOf(target).some(({ type }) => type === "firewall")) return ledger.fail([target], what, error);
      ledger.warn(target, what, error);
    }
    if (this.staying.has(lease.containerId)) return;
    if (cache) session.host.removeLoopbackEntry(cache, beganAt);
    session.host.removeFlannelConfig(session.network.name, lease.containerId, cache?.flannelDataDir, beganAt);
  }
}
