// flanneld's network config: net-conf.json, which microk8s calls flannel-network-mgr-config.
import * as z from "zod/mini";
import { ErrorCode, Failure, messageOf } from "../../core/errors.ts";
import { decode, parseGoJson } from "../../core/go-json.ts";
import { quote } from "../../core/text.ts";
import { failureAt, hasBom, parseEditedJson } from "./edited-file.ts";

const netConfSchema = z.object({
  Network: z.optional(z.string()),
  IPv6Network: z.optional(z.string()),
  EnableIPv4: z.optional(z.boolean()),
  EnableIPv6: z.optional(z.boolean()),
  Backend: z.optional(
    z.object({ Type: z.optional(z.string()), VNI: z.optional(z.int()), DirectRouting: z.optional(z.boolean()) }),
  ),
});

const TUNNELS = ["vxlan", "wireguard", "ipip", "udp"];
/** With those that only older releases have. */
const BACKENDS = [...TUNNELS, "host-gw", "ipsec", "alloc", "extension", "tencent-vpc", "ali-vpc", "aws-vpc", "gce"];

export interface FlannelNetConf {
  readonly networks: readonly string[];
  /** All of its routes go through a device of its own, and none through the node's interfaces. */
  readonly onlyTunnels: boolean;
  /** Those that flanneld makes, one for each family. None unless the backend is vxlan. */
  readonly vxlanDevices: readonly string[];
}

function decodeNetConf(file: string, text: string): z.output<typeof netConfSchema> {
  parseEditedJson(file, text);
  if (hasBom(text)) throw failureAt(file, 1, "it starts with a byte order mark, which flanneld refuses");
  try {
    return decode(parseGoJson(text), netConfSchema);
  } catch (error) {
    throw new Failure(ErrorCode.invalidConfig, `${file}: ${messageOf(error)}`);
  }
}

export function parseFlannelNetConf(file: string, text: string): FlannelNetConf {
  const { Network, IPv6Network, EnableIPv4 = true, EnableIPv6, Backend } = decodeNetConf(file, text);
  const backend = Backend?.Type?.toLowerCase() ?? "";
  if (backend !== "" && !BACKENDS.includes(backend)) {
    throw new Failure(
      ErrorCode.invalidConfig,
      `${file}: Backend.Type is ${quote(backend)}, which flanneld does not know`,
    );
  }
  const lacking = (EnableIPv4 && !Network && "Network") || (EnableIPv6 && !IPv6Network && "IPv6Network");
  if (lacking) throw new Failure(ErrorCode.invalidConfig, `${file} has no "${lacking}", which flanneld needs`);
  const vni = Backend?.VNI ?? 1;
  const devices = [EnableIPv4 && `flannel.${vni}`, EnableIPv6 && `flannel-v6.${vni}`];
  return {
    networks: [EnableIPv4 && Network, EnableIPv6 && IPv6Network].flatMap((network) => network || []),
    onlyTunnels: TUNNELS.includes(backend) && !Backend?.DirectRouting,
    vxlanDevices: backend === "vxlan" ? devices.flatMap((device) => device || []) : [],
  };
}
