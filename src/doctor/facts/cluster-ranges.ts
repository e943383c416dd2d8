// The cluster's pod and service CIDRs, from wherever this node has them written down.
import { parseCidr, type Cidr } from "../../core/address.ts";
import { parseFlannelNetConf, type FlannelNetConf } from "../../platform/formats/flannel-net-conf.ts";
import { formatSubnet } from "../../core/subnets.ts";
import { MICROK8S_ARGS, microk8sRunsFlannel, hostNetworkLaunches } from "../../platform/components.ts";
import { flannelConfigMapFiles, readNodeFile } from "../../platform/conflists.ts";
import { unlessAbsent } from "../../host/files.ts";
import type { K3sConfig } from "../../platform/k3s-config.ts";
import { K3S_HOME } from "../../host/known-paths.ts";
import { attemptEach, distinct, fromFlag, known, merge, type Gathered, type Sourced } from "./gathered.ts";
import type { Given } from "./given.ts";
import type { PodNetwork } from "./pod-networks.ts";
import { flagSetting, k3sSetting, launchesOf, parseSettings } from "./settings.ts";

export interface ClusterRanges {
  /** A flag replaces what the node says. */
  readonly pods: readonly Sourced<Cidr>[];
  readonly services: readonly Sourced<Cidr>[];
  /** What each of the node's sources says, whatever the flags do. */
  readonly podsInUse: readonly Sourced<Cidr>[];
  readonly netConfs: Gathered<Sourced<FlannelNetConf>>;
  readonly errors: readonly unknown[];
}

function readNetConfs(root: string, k3s: K3sConfig | undefined): Gathered<Sourced<FlannelNetConf>> {
  const inPod = "/etc/kube-flannel/net-conf.json";
  const onNode = [
    ...(microk8sRunsFlannel(root) ? [`${MICROK8S_ARGS}/flannel-network-mgr-config`] : []),
    `${k3s?.dataDir ?? K3S_HOME}/agent/etc/flannel/net-conf.json`,
  ];
  const source = "net-conf.json of the ConfigMap kube-flannel-cfg";
  const inPods = hostNetworkLaunches("flanneld").map(({ pid = 0 }) => ({
    root: `/proc/${pid}/root`,
    file: inPod,
    source,
  }));
  // The kubelet has it while flanneld keeps crashing, too.
  const copy = inPods.length > 0 ? undefined : flannelConfigMapFiles(root, "net-conf.json")[0];
  const places = [
    ...onNode.map((file) => ({ root, file, source: file })),
    ...inPods,
    ...(copy === undefined ? [] : [{ root, file: copy, source }]),
  ];
  return attemptEach(known(places), (place) => {
    const text = unlessAbsent(() => readNodeFile(place.root, place.file));
    return text === undefined ? [] : [{ value: parseFlannelNetConf(place.source, text), source: place.source }];
  });
}

/** Only a first server is sure to use the defaults. The others are told by it. */
function k3sRange(k3s: K3sConfig | undefined, key: string, fallback: string | undefined): Sourced<string>[] {
  const set = k3sSetting(k3s, key);
  const isFirstServer =
    k3s?.launch?.role === "server" && !k3s.settings.has("server") && !k3s.launch.variable("K3S_URL");
  return set.length === 0 && isFirstServer && fallback ? [{ value: fallback, source: `k3s's default ${key}` }] : set;
}

export function readClusterRanges(
  given: Given,
  k3s: K3sConfig | undefined,
  networks: Gathered<PodNetwork>,
): ClusterRanges {
  const { root } = given;
  const flagOf = (program: string, flag: string): Gathered<Sourced<string>> =>
    attemptEach(launchesOf(root, program), (launch) => flagSetting(launch, flag));
  const cidrs = (...settings: Gathered<Sourced<string>>[]): Gathered<Sourced<Cidr>> =>
    parseSettings(merge(...settings), parseCidr, "a CIDR");

  const netConfs = readNetConfs(root, k3s);
  const fromSubnetEnv = attemptEach(networks, ({ flannel }) =>
    flannel ? fromFlag(flannel.file, flannel.env?.networks) : [],
  );
  const stated = merge(
    cidrs(
      attemptEach(netConfs, ({ value, source }) => fromFlag(source, value.networks)),
      known(k3sRange(k3s, "cluster-cidr", fromSubnetEnv.values.length > 0 ? undefined : "10.42.0.0/16")),
      flagOf("kube-controller-manager", "cluster-cidr"),
    ),
    fromSubnetEnv,
  );
  // kube-proxy's is only a copy, but under microk8s's Calico there is no other.
  const pods = stated.values.length > 0 ? stated : merge(stated, cidrs(flagOf("kube-proxy", "cluster-cidr")));
  const services = cidrs(
    known(k3sRange(k3s, "service-cidr", "10.43.0.0/16")),
    flagOf("kube-apiserver", "service-cluster-ip-range"),
  );
  return {
    pods: distinct(given.podCidr ? fromFlag("--pod-cidr", given.podCidr) : pods.values, formatSubnet),
    services: distinct(
      given.serviceCidr ? fromFlag("--service-cidr", given.serviceCidr) : services.values,
      formatSubnet,
    ),
    podsInUse: pods.values,
    netConfs,
    errors: [...(given.podCidr ? [] : pods.errors), ...(given.serviceCidr ? [] : services.errors)],
  };
}
