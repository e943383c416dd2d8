// flannel told to use an interface or an address that the node does not have, and its VXLAN device.
import { contains, formatAddress, parseAddress, spanOf } from "../../core/address.ts";
import { flagValues } from "../../platform/formats/flag-words.ts";
import { quote } from "../../core/text.ts";
import {
  MICROK8S_ARGS,
  microk8sLaunches,
  microk8sRunsFlannel,
  hostNetworkLaunches,
  type Launch,
} from "../../platform/components.ts";
import { k3sValue, type K3sConfig } from "../../platform/k3s-config.ts";
import type { Interface } from "../../host/net/interfaces.ts";
import type { NodeNetwork } from "../../platform/node-network.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, ok, orElse, shellWord, skipped, unread, warn, type Finding } from "../finding.ts";
import { attempt, merge } from "../facts/gathered.ts";
import { isComputed, k3sSetting } from "../facts/settings.ts";
import { describeAddresses, holderOf, uplinksOf } from "../facts/surroundings.ts";
import { judgeTunnels } from "./flannel-iface/tunnels.ts";

/** One way in which flannel is started. */
interface Choice {
  readonly flag: string;
  /** Follows a flag's name in a sentence: " in FILE", or nothing for doctor's own flags. */
  readonly place: string;
  /** flanneld takes the first that it finds. */
  readonly ifaces: readonly string[];
  readonly publicIps: readonly string[];
  readonly hasFallback?: boolean;
  readonly takesOnlyNames?: boolean;
  /** How a change takes effect. */
  readonly restart: string;
}

function flanneldChoice({ source, words, variable }: Launch): Choice {
  const valuesOf = (flag: string): string[] => {
    const given = flagValues(words, flag);
    return given.length > 0 ? given : [variable(`FLANNELD_${flag.toUpperCase().replaceAll("-", "_")}`) || []].flat();
  };
  return {
    flag: "--iface",
    place: ` in ${source}`,
    ifaces: valuesOf("iface"),
    publicIps: ["public-ip", "public-ipv6"].flatMap((flag) => valuesOf(flag).slice(-1)),
    hasFallback: ["iface-regex", "iface-can-reach"].some((flag) => valuesOf(flag).length > 0),
    restart: source.startsWith(MICROK8S_ARGS)
      ? " Then run `snap restart microk8s.daemon-flanneld`."
      : " Then restart flanneld. For kube-flannel, `kubectl -n kube-flannel edit daemonset kube-flannel-ds` does both.",
  };
}

function k3sChoices(k3s: K3sConfig): Choice[] {
  if ((!k3s.launch && k3s.files.length === 0) || k3sValue(k3s, "flannel-backend") === "none") return [];
  const setting = k3sSetting(k3s, "flannel-iface").at(-1);
  return [
    {
      flag: setting?.source ?? "k3s's flannel-iface",
      place: "",
      ifaces: setting ? [setting.value] : [],
      publicIps: [],
      takesOnlyNames: true,
      restart: ` Then run \`systemctl restart ${shellWord(k3s.launch?.service ?? "k3s")}\`.`,
    },
  ];
}

function judgeIfaces(network: NodeNetwork, choice: Choice): Finding {
  const { ifaces, restart } = choice;
  const setting = choice.flag + choice.place;
  if (ifaces.length === 0) return ok(`${setting} is not set, so flannel chooses the interface`);
  const find = (value: string): Interface | undefined => {
    const address = choice.takesOnlyNames ? undefined : parseAddress(value);
    return address ? holderOf(network, address) : network.interfaces.find(({ name }) => name === value);
  };
  const found = ifaces.flatMap((value) => find(value) ?? []);
  const usable = found.find(({ addresses }) =>
    addresses.some(({ address, isGlobal }) => isGlobal || address.family === 4),
  );
  const subject = `${setting} is ${ifaces.map(quote).join(" or ")}`;
  if (usable) return ok(`${subject}, which is this node's ${usable.name}`);
  if (ifaces.some(isComputed)) {
    return skipped(`${subject}, which is only known at start`, "Give its value with --iface.");
  }

  const best = uplinksOf(network)[0]?.name;
  const fix = `Set it to ${best === undefined ? "an interface with an address" : `an interface's name, such as ${best}`}, or remove it to use the default route's.${restart}`;
  const isAddress = ifaces.some((value) => parseAddress(value));
  const fault =
    found.length > 0
      ? "which has no address"
      : choice.takesOnlyNames && isAddress
        ? "but k3s takes only an interface's name"
        : `but no interface has that ${isAddress ? "address" : "name"}`;
  const message = `${subject}, ${fault}; ${describeAddresses(network)}`;
  return choice.hasFallback
    ? warn(`${message}. flanneld goes on to its other --iface-* flags`, fix)
    : fail(message, fix);
}

function judgePublicIp(network: NodeNetwork, { place, restart }: Choice, value: string): Finding {
  const subject = `--public-ip${place} is ${quote(value)}`;
  if (isComputed(value)) return skipped(`${subject}, which is only known at start`, "Give its value with --public-ip.");
  const address = parseAddress(value);
  const fix = `Set it to the address at which the other nodes reach this one, or remove it.${restart}`;
  if (!address) return fail(`${subject}, which is not an address`, fix);
  const holder = holderOf(network, address);
  if (holder) return ok(`${subject}, which is on this node's ${holder.name}`);
  const message = `${subject}, but no interface has that address; ${describeAddresses(network)}`;
  // No NAT stands between a node and its own subnet.
  const isOnLan = network.interfaces.some(({ addresses }) => addresses.some((own) => contains(spanOf(own), address)));
  return isOnLan ? fail(message, fix) : warn(message, `That is right only if a NAT forwards it to this node. ${fix}`);
}

export async function checkFlannelIface(facts: Facts): Promise<Finding[]> {
  const { root, given } = facts;
  const publicIps = (given.publicIp ?? []).map(formatAddress);
  const fromFlags = { flag: "--iface", place: "", ifaces: given.iface ?? [], publicIps, restart: "" };
  const choices = merge<Choice>(
    attempt(() => (given.iface || given.publicIp ? [fromFlags] : [])),
    attempt(() => (microk8sRunsFlannel(root) ? microk8sLaunches(root, "flanneld").map(flanneldChoice) : [])),
    { values: facts.k3s ? k3sChoices(facts.k3s) : [], errors: facts.k3sErrors },
    attempt(() => hostNetworkLaunches("flanneld").map(flanneldChoice)),
  );
  const network = await facts.nodeNetwork();
  const findings = choices.values.flatMap((choice) => [
    judgeIfaces(network, choice),
    ...choice.publicIps.map((value) => judgePublicIp(network, choice, value)),
  ]);
  findings.push(...unread(choices.errors, "fail"), ...(await judgeTunnels(facts, network)));
  const message = "no flanneld is running, and the node has no flannel settings of microk8s's or k3s's";
  return orElse(findings, skipped(message, "Give flanneld's own value with --iface or --public-ip."));
}
