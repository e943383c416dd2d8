// What is true of the node, kept apart from what the plugin believes, and the promises checked against it.
import assert from "node:assert/strict";
import { idOf, parseAnswer, rangeOf } from "../../testbed/network.js";

const CAPACITY = 5;
const ADDRESSES = Array.from({ length: CAPACITY }, (_, index) => `10.1.0.${index + 2}`);

/**
 * A sandbox's phase: `adding` (its plugin chain runs), `starting`, `running`, `idle` (listed by the runtime, with no
 * process), `ghost`, `dead` (no DEL came), or `deleted`.
 */
export const isLiving = ({ phase }) => ["adding", "starting", "running", "idle"].includes(phase);
export const exists = (sandbox) => isLiving(sandbox) || sandbox.phase === "ghost";

export class Model {
  sandboxes = [];
  isRuntimeUp = true;
  /** A caller that saw no sandbox may have been taken for the node. */
  hadBlindCall = false;
  made = 0;

  constructor(node, counts) {
    Object.assign(this, { node, counts });
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  newSandbox(traits) {
    const name = `s${this.made++}`;
    const id = traits.id ?? idOf(name);
    const pod = `IgnoreUnknown=1;K8S_POD_NAME=${name};K8S_POD_UID=${name}`;
    return { name, args: traits.kind === "cri" ? `${pod};K8S_POD_INFRA_CONTAINER_ID=${id}` : pod, ...traits, id };
  }

  /** With no sandbox starting, a grace period of 0 stands for any time having passed. */
  gracePeriod(isImpatient) {
    return isImpatient && !this.sandboxes.some(({ phase }) => phase === "starting") ? 0 : 1e6;
  }

  async call(command, sandbox, options = {}) {
    const config = {
      cniVersion: command === "GC" ? "1.1.0" : "1.0.0",
      name: "pods",
      ipam: { ...rangeOf(CAPACITY), gracePeriod: options.gracePeriod ?? 1e6 },
    };
    const identity = sandbox && {
      CNI_CONTAINERID: sandbox.id,
      CNI_NETNS: sandbox.netns,
      CNI_IFNAME: "eth0",
      CNI_ARGS: sandbox.args ?? "",
    };
    const env = { CNI_COMMAND: command, CNI_PATH: "/opt/cni/bin", ...identity };
    return parseAnswer(await this.node.call(command, sandbox, { ...options, config, env }));
  }

  hasLease({ address, id }, leases = this.node.leases()) {
    return leases[address] === `${id}\r\neth0`;
  }

  /** A veth that leads out of sight may belong to any lease whose own veth is not on record. */
  hasStrayVeth() {
    return this.sandboxes.some((sandbox) => exists(sandbox) && sandbox.holder === "socket" && !sandbox.isCached);
  }

  /** Whether the rules leave no doubt that this sandbox's address can be taken. */
  isReclaimable(sandbox, { gracePeriod }) {
    const { phase, kind, isCached, isWired, maker, hasLostRecord } = sandbox;
    const isOurs = maker === "ours" && !hasLostRecord;
    if (kind === "vm" || (!isOurs && this.hadBlindCall)) return false;
    if (phase === "ghost") {
      const cannotBeStarting = gracePeriod === 0 || (isOurs && sandbox.hasOutlivedAsker);
      return this.isRuntimeUp && cannotBeStarting && (isOurs || (isCached && isWired));
    }
    // A lease that host-local deleted is put back while its sandbox may be the one out of sight.
    if (phase === "deleted") return !this.hasStrayVeth() && !this.hadBlindCall;
    if (phase !== "dead") return false;
    if (isOurs && sandbox.isFromOtherBoot) return true;
    if (this.sandboxes.some((other) => other !== sandbox && exists(other) && other.id === sandbox.id)) return false;
    if (isCached && isWired) return true;
    return (
      !this.hasStrayVeth() &&
      !this.sandboxes.some((other) => exists(other) && other.holder && other.inode === sandbox.inode)
    );
  }

  /** Promise 2: an ADD fails only when the living and the unknown fill the range. */
  assertRightToRefuse(sandbox, { error }, options) {
    const leases = this.node.leases();
    const { code, msg } = error;
    this.count(`refused with ${code}`);
    if (options.isBlind || options.isInterlude || sandbox.maker === "host-local" || sandbox.kind === "vm") return;
    if (code === 11) return assert.ok(this.hasStrayVeth(), msg);
    const claimants = (address) =>
      this.sandboxes.filter((other) => other.address === address && (exists(other) || this.hasLease(other, leases)));
    const isObtainable = (address) => claimants(address).every((other) => this.isReclaimable(other, options));
    if (code === 101) {
      return assert.ok(!isObtainable(/\S+(?= has been)/.exec(msg)[0]), `${msg}, but that sandbox is gone`);
    }
    assert.equal(code, 100, msg);
    // While a sandbox is out of sight, an address that was once seen in use may be the one that it holds.
    const mayBeHidden = (address) =>
      !leases[address] &&
      this.hasStrayVeth() &&
      this.sandboxes.some((other) => other.address === address && other.hasLostLease);
    assert.deepEqual(
      ADDRESSES.filter((address) => isObtainable(address) && !mayBeHidden(address)),
      [],
      `${msg}: ${error.details}`,
    );
  }

  /** Promise 1, after every step. */
  check() {
    for (const sandbox of this.sandboxes.filter(
      (each) => exists(each) && each.kind !== "vm" && !this.node.isIntact(each),
    )) {
      assert.equal(sandbox.phase, "ghost", `${sandbox.name} was fenced while ${sandbox.phase}`);
      sandbox.phase = "dead";
      this.count("ghosts fenced");
    }
    const owners = this.sandboxes.filter(
      (sandbox) => isLiving(sandbox) || (sandbox.phase === "ghost" && sandbox.isWired),
    );
    const addresses = owners.map(({ address }) => address);
    assert.equal(
      new Set(addresses).size,
      addresses.length,
      `an address has two owners: ${owners.map(({ name, address }) => `${name} ${address}`)}`,
    );
    const leases = this.node.leases();
    for (const sandbox of this.sandboxes.filter(isLiving)) {
      if (this.hasLease(sandbox, leases)) sandbox.isLeaseless = false;
      else {
        assert.ok(sandbox.isLeaseless, `${sandbox.name} lost its lease on ${sandbox.address} while ${sandbox.phase}`);
      }
    }
  }

  async publishListing() {
    const isListed = ({ kind, phase, isForgotten }) =>
      kind === "cri" && ["running", "idle"].includes(phase) && !isForgotten;
    await this.node.setListed(this.sandboxes.filter(isListed).map(({ id }) => id));
  }
}
