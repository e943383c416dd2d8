// A node that does not have the address by which the cluster knows it, or that has another node's.
import { formatAddress, formatCidr, isSameAddress, parseAddress, type Address } from "../../core/address.ts";
import type { ClusterNode } from "../../platform/formats/node-list.ts";
import type { NodeNetwork } from "../../platform/node-network.ts";
import type { Facts } from "../facts/facts.ts";
import { attemptEach, known, merge } from "../facts/gathered.ts";
import { flagSetting, k3sSetting, launchesOf, parseSettings } from "../facts/settings.ts";
import { describeAddresses, holderOf, isClusterDevice } from "../facts/surroundings.ts";
import { findThisNode } from "../facts/this-node.ts";
import { fail, ok, orElse, shellWord, skipped, unread, type Finding } from "../finding.ts";

function judgeOwn(network: NodeNetwork, address: Address, source: string, fix: string): Finding {
  const subject = `${source} is ${formatAddress(address)}`;
  const holder = holderOf(network, address);
  if (holder) return ok(`${subject}, which is on ${holder.name}`);
  return fail(`${subject}, but no interface has that address; ${describeAddresses(network)}`, fix);
}

/** kube-proxy's device has the nodes' addresses when a load balancer uses them. */
function othersAddresses({ interfaces }: NodeNetwork, own: ClusterNode, nodes: readonly ClusterNode[]): Finding[] {
  const carried = interfaces
    .filter(({ name }) => !isClusterDevice(name))
    .flatMap(({ name, addresses }) => addresses.map((cidr) => ({ device: name, cidr })));
  return nodes.flatMap((other) =>
    carried
      .filter(({ cidr }) => other !== own && other.internalIps.some((each) => isSameAddress(each, cidr.address)))
      .map(({ device, cidr }) => {
        const fix = own.internalIps.some((each) => isSameAddress(each, cidr.address))
          ? `Give each of the two nodes a --node-ip of its own. If ${other.name} is an old name of this node, run \`kubectl delete node ${shellWord(other.name)}\`.`
          : `Run \`ip address delete ${formatCidr(cidr)} dev ${shellWord(device)}\`, and stop what put it there, such as kube-vip. If it is a VIP, give ${other.name} a --node-ip instead.`;
        return fail(
          `${device} has ${formatCidr(cidr)}, the InternalIP of node ${other.name}, so traffic for that node stays here`,
          fix,
        );
      }),
  );
}

export async function checkNodeAddress(facts: Facts): Promise<Finding[]> {
  const { root, given } = facts;
  const settings = merge(
    known(k3sSetting(facts.k3s, "node-ip")),
    attemptEach(launchesOf(root, "kubelet"), (launch) => flagSetting(launch, "node-ip")),
  );
  const { values, errors } = parseSettings(settings, parseAddress, "an address");
  // The kubelet takes 0.0.0.0 and :: to mean a family.
  const nodeIps = values.filter(({ value }) => value.value !== 0n);
  const own = await findThisNode(facts);
  const network = await facts.nodeNetwork();
  const restart = "Restart the kubelet (on k3s, k3s itself), which then reports the address that the node has now.";
  const howToSet = `Set it to one of those, or give the node its address back. ${restart}`;
  const findings = nodeIps.map(({ value, source }) => judgeOwn(network, value, source, howToSet));
  if (own) {
    const fix = findings.some(({ status }) => status === "fail") ? `Correct the node-ip. ${restart}` : restart;
    findings.push(
      ...own.internalIps.map((address) => judgeOwn(network, address, `the InternalIP of this node, ${own.name},`, fix)),
      ...othersAddresses(network, own, given.nodes ?? []),
    );
  }
  findings.push(...unread(errors, "warn"));
  const needs = "Give --node-json the output of `kubectl get nodes -o json`, with this node in it.";
  return orElse(findings, skipped("the address by which the cluster knows this node is not known", needs));
}
