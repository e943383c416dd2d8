// flanneld's subnet.env, read as flannel's CNI plugin reads it: literally, and not as a shell would.
import { parseCidr, type Cidr } from "../../core/address.ts";
import { ErrorCode, Failure } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { assertUtf8, failureAt } from "./edited-file.ts";

export interface SubnetEnv {
  /** The cluster's CIDRs. */
  readonly networks: readonly Cidr[];
  /** This node's, one for each family, each as its gateway with the prefix. */
  readonly subnets: readonly Cidr[];
}

const CIDR_KEY = /^FLANNEL_(IPV6_)?(NETWORK|SUBNET)$/;
const REQUIRED = ["NETWORK", "SUBNET", "MTU", "IPMASQ"];
const AS_WRITTEN = "flannel takes no quotes, spaces or comments there";

const keysFor = (name: string): string[] => [`FLANNEL_${name}`, `FLANNEL_IPV6_${name}`];

/** flannel passes over a line that it does not know, so a key that is spelt oddly counts as missing. */
function missingKey(file: string, lines: readonly string[], key: string): Failure {
  const index = lines.findIndex((line) => !/^\s*#/.test(line) && line.toUpperCase().includes(key));
  const line = lines[index];
  if (line === undefined) return new Failure(ErrorCode.invalidConfig, `${file} has no ${key}`);
  if (line.startsWith("\uFEFF")) return failureAt(file, index + 1, `a byte order mark hides ${key} from flannel`);
  return failureAt(file, index + 1, `flannel does not see ${key} in ${quote(line)}; the line must start with ${key}=`);
}

export function parseSubnetEnv(file: string, text: string): SubnetEnv {
  assertUtf8(file, text);
  const lines = text.split("\n").map((line) => line.replace(/\r$/, ""));
  const found = new Map<string, Cidr[]>();
  lines.forEach((line, index) => {
    const [, key = "", value = ""] = /^([^=]*)=?(.*)$/s.exec(line) ?? [];
    const refuse = (item: string, what: string): never => {
      const hint = /[\s"'#]/.test(item) ? `; ${AS_WRITTEN}` : "";
      throw failureAt(file, index + 1, `${key} has ${quote(item)}, which is not ${what}${hint}`);
    };
    if (key === "FLANNEL_MTU" && !(/^\d+$/.test(value) && Number(value) < 2 ** 32)) refuse(value, "a number");
    const items = key.endsWith("NETWORK") ? value.split(",") : [value];
    found.set(key, CIDR_KEY.test(key) ? items.map((item) => parseCidr(item) ?? refuse(item, "a CIDR")) : []);
  });
  const missing = REQUIRED.find((name) => !keysFor(name).some((key) => found.has(key)));
  if (missing !== undefined) throw missingKey(file, lines, `FLANNEL_${missing}`);
  const both = (name: string): Cidr[] => keysFor(name).flatMap((key) => found.get(key) ?? []);
  return { networks: both("NETWORK"), subnets: both("SUBNET") };
}
