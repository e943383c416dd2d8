import { isCriSandbox, parseCniArgs, podOf } from "../core/cni-args.ts";
import type { Config } from "../core/config.ts";
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import type { Attachment } from "../core/lease.ts";
import { parseResolvConf, type Dns } from "../core/resolv-conf.ts";
import { isAtLeast, type CniVersion } from "../core/versions.ts";
import { readBounded } from "../host/files.ts";
import { allocate } from "../ipam/allocate.ts";
import { countingFailure } from "../ipam/failures.ts";
import type { Verb } from "./call.ts";
import { assertHasRanges, openNetwork } from "./network.ts";
import { formatResult } from "./result.ts";

function assertResultCanHold({ rangeSets }: Config, version: CniVersion): void {
  const families = new Set(rangeSets.map((set) => set[0]?.family));
  if (isAtLeast(version, "0.3.0") || families.size === rangeSets.length) return;
  throw new Failure(ErrorCode.invalidConfig, `CNI version ${version} does not support more than 1 address per family`);
}

function readDns({ resolvConf }: Config): Dns {
  try {
    return resolvConf === undefined ? {} : parseResolvConf(readBounded(resolvConf).text);
  } catch (error) {
    throw new Failure(ErrorCode.io, `cannot read resolvConf: ${messageOf(error)}`);
  }
}

export const add: Verb = {
  since: "0.1.0",
  variables: ["CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_PATH"],
  async run(call) {
    const { host, containerId, ifname, version } = call;
    const session = openNetwork(call);
    const config = session.network;
    const { request, values } = parseCniArgs(call.args);
    assertHasRanges(config);
    assertResultCanHold(config, version);
    const dns = readDns(config);

    const isCri = isCriSandbox(values, containerId);
    const sandbox = host.identifyForAdd(call.netns, isCri);
    const attachment: Attachment = {
      containerId,
      ifname,
      sandbox,
      isCri,
      pod: podOf(values),
      asker: host.findAsker(),
      cniPath: call.path,
      environment: call.toolEnvironment,
    };
    const requests = request ? [request, ...config.requests] : config.requests;
    const assignments = await countingFailure(session, attachment, allocate(session, attachment, requests));
    return formatResult({ assignments, routes: config.routes, dns }, version);
  },
};
