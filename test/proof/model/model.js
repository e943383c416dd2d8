// What is true of the node, kept apart from what the plugin believes, and the first promise checked against it.
import assert from "node:assert/strict";
import { idOf, parseAnswer } from "../../testbed/network.js";
import { answers, exists, isLiving, keepsRecord } from "./sandbox.js";
import { CARRIERS } from "./steps/bystanders.js";
import { configOf, PLAIN_SETUP } from "./setup.js";

export class Model {
  /** Those that exist, or whose DEL has not come. */
  sandboxes = [];
  isRuntimeUp = true;
  /** An ADD of this boot has noted what the node is. */
  isNodeNoted = false;
  /** A caller with a narrow view came before that, and was taken for the node. */
  isNodeMistaken = false;
  made = 0;
  brokenTools = new Map();
  /** Why the plugin's own folder cannot be used. */
  damage;
  /** The sandbox whose lease files cannot be removed. */
  stuck;
  hasUplinkVeth = false;
  /** The history's first call was an ADD that saw it, and every call since could see it too. */
  isUplinkNoted = false;
  /** An ADD has made the inventory with all its tools, and the store has lost nothing since. */
  hasInventory = false;
  calls = 0;
  hasProxyArp = false;
  lanHosts = new Set();
  bystanders = [];
  /** In this boot, a call that could not follow a bystander's links has seen it carry the addresses. */
  wasMisled = false;
  /** By address: the last sandbox whose lease file was deleted while its record stayed. */
  unlinked = new Map();
  /** With the earlier ones, whose record can outlast a later lease of host-local's. */
  everUnlinked = new Set();
  /** Addresses that a sweep may have found in use with no lease to account for it. */
  onceUnaccounted = new Set();

  constructor(node, counts, setup = PLAIN_SETUP) {
    Object.assign(this, { node, counts, setup, network: configOf(setup) });
  }

  /** The tools that a sweep looks with all work. */
  canSee() {
    return !["ip", "nsenter", "probe", "proc", "cache"].some((tool) => this.brokenTools.has(tool));
  }

  mayMislead(view) {
    return (view !== undefined || !this.canSee()) && this.bystanders.some((kind) => CARRIERS.includes(kind));
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  newSandbox(traits) {
    const name = `s${this.made++}`;
    const { id = idOf(name), podName = name, request } = traits;
    const args = [
      `IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME=${podName};K8S_POD_UID=${name}`,
      traits.kind === "cri" ? `K8S_POD_INFRA_CONTAINER_ID=${id}` : [],
      request ? `IP=${request}` : [],
    ];
    return { name, args: args.flat().join(";"), stack: "kernel", addresses: [], ...traits, id, podName };
  }

  /** With no sandbox starting, a grace period of 0 stands for any time having passed. Its sweep has to end in that step. */
  gracePeriod(isImpatient) {
    return isImpatient && !this.sandboxes.some(({ phase }) => phase === "starting") ? 0 : 1e6;
  }

  config({ gracePeriod = 1e6, reclaim, name = this.network.name } = {}, cniVersion = "1.0.0") {
    return { cniVersion, ...this.network, name, ipam: { ...this.network.ipam, gracePeriod, reclaim } };
  }

  async call(command, sandbox, options = {}) {
    const config = this.config(options, command === "GC" ? "1.1.0" : "1.0.0");
    const identity = sandbox && {
      CNI_CONTAINERID: sandbox.id,
      CNI_NETNS: sandbox.netns,
      CNI_IFNAME: "eth0",
      CNI_ARGS: sandbox.args ?? "",
    };
    this.wasMisled ||= this.mayMislead(options.view);
    if (this.calls++ === 0) {
      this.isUplinkNoted = this.hasUplinkVeth && command === "ADD" && keepsRecord(sandbox) && sandbox.kind !== "vm";
    }
    this.isUplinkNoted &&= !options.view && this.brokenTools.size === 0;
    const env = { CNI_COMMAND: command, CNI_PATH: "/opt/cni/bin", ...identity };
    const answer = parseAnswer(await this.node.call(command, sandbox, { ...options, config, env }));
    assert.doesNotMatch(answer.stdout + answer.stderr, /the call does not end/);
    if (process.env.TRACE) console.log(command, sandbox?.name, answer.error ?? answer.addresses, answer.stderr);
    return answer;
  }

  leasedAddresses({ addresses, id }, leases = this.node.leases()) {
    return addresses.filter((address) => leases[address] === `${id}\r\neth0`);
  }

  hasLease(sandbox, leases) {
    return this.leasedAddresses(sandbox, leases).length === sandbox.addresses.length;
  }

  /** The sandboxes that another owner of the address would clash with. */
  ownersOf(address) {
    return this.sandboxes.filter(
      (sandbox) =>
        sandbox.addresses.includes(address) && (isLiving(sandbox) || (sandbox.phase === "ghost" && answers(sandbox))),
    );
  }

  noteUnlinked(sandbox) {
    for (const address of this.leasedAddresses(sandbox)) {
      this.unlinked.set(address, sandbox);
      this.everUnlinked.add(sandbox);
    }
  }

  assertFree(address) {
    const owners = this.ownersOf(address).map(({ name }) => name);
    assert.ok(owners.length === 0, `${address} has two owners: it was given again, but is that of ${owners}`);
  }

  /** No harm to the living. */
  async check() {
    for (const sandbox of this.sandboxes) {
      if (!exists(sandbox) || sandbox.kind === "vm" || this.node.isIntact(sandbox)) continue;
      assert.equal(sandbox.phase, "ghost", `${sandbox.name} was fenced while ${sandbox.phase}`);
      sandbox.phase = "dead";
      await this.node.destroy(sandbox);
      this.count("ghosts fenced");
      if (sandbox.loss) this.count("leaseless ghosts fenced");
    }
    for (const sandbox of this.node.isSimulated ? this.sandboxes : []) {
      // libcni's entry goes before the lease does.
      if (sandbox.phase === "dead") sandbox.isCached &&= this.node.hasCacheEntry(sandbox);
      if (!isLiving(sandbox) || sandbox.phase === "adding" || !sandbox.hasHostPort) continue;
      const isReached = sandbox.addresses.every((address) => this.node.hasHostPort(sandbox, address));
      assert.ok(isReached, `the host port of ${sandbox.name} was deleted while it was ${sandbox.phase}`);
    }
    const leases = this.node.leases();
    for (const sandbox of this.sandboxes.filter(exists)) {
      if (sandbox.loss || !keepsRecord(sandbox)) {
        for (const address of sandbox.addresses) this.onceUnaccounted.add(address);
      }
      if (this.hasLease(sandbox, leases)) sandbox.loss = undefined;
      else if (isLiving(sandbox)) {
        assert.ok(sandbox.loss, `${sandbox.name} lost its lease on ${sandbox.addresses} while ${sandbox.phase}`);
      }
    }
  }

  /** A sweep runs to its end before the next step, unless it was told to stop in the middle. */
  async settle() {
    if (this.node.hasPausedSweep() || !this.node.isSweeping()) return;
    await this.node.finishSweeps();
    await this.check();
  }

  async publishListing() {
    const isListed = ({ kind, phase, isForgotten }) =>
      kind === "cri" && ["running", "idle"].includes(phase) && !isForgotten;
    await this.node.setListed(this.sandboxes.filter(isListed).map(({ id }) => id));
  }
}
