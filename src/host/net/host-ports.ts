// The node's rules that send a host port to a pod. kube-proxy's rules for a Service are no host ports.
import path from "node:path";
import { isCanonical } from "../../core/address.ts";
import { toFailure, ToolFailure, type Failure } from "../../core/errors.ts";
import type { ToolEnvironment } from "../../core/setup.ts";
import type { HostPortRule } from "../../rules/observations.ts";
import { underRoot } from "../files.ts";
import { isExecutable, SYSTEM_FOLDERS } from "../find-tool.ts";
import { environmentsFor, exactly, type Environments } from "../runtime/leftovers.ts";
import { runOnNode, TimeLimitFailure, type RunOptions } from "../tools.ts";

/** The chains of portmap, and of CRI-O before and after it renamed them. */
const IPTABLES_RULE = /^-A (?:CNI-DN|KUBE-HP|CRIO-HP)-\S+ .*-j DNAT --to-destination \[?([\da-f.:]+?)\]?:\d+$/gm;
/** The tables of portmap and CRI-O, where they use nftables. */
const NFT_TABLE = /^table (\w+) (cni_hostport|crio-hostports)$/gm;

type Run = (args: readonly string[], options?: RunOptions) => Promise<string>;

/** Undefined when the program is not on that environment's PATH. */
function programIn(root: string, environment: ToolEnvironment, name: string): Run | undefined {
  const files = (environment.PATH ?? "").split(":").map((folder) => path.join(folder, name));
  const program = files.find((file) => path.isAbsolute(file) && isExecutable(underRoot(root, file)));
  if (program === undefined) return undefined;
  return (args, options) => runOnNode(root, program, args, { ...options, env: exactly(environment) });
}

async function listIptables(save: Run, environment: ToolEnvironment): Promise<HostPortRule[]> {
  // With `-t nat` the kernel would load that table, on a node that has never used it.
  const saved = await save([]);
  return Array.from(saved.matchAll(IPTABLES_RULE), ([text, address = ""]) => ({ address, text, environment }));
}

async function listNftables(nft: Run): Promise<HostPortRule[]> {
  const rules: HostPortRule[] = [];
  for (const [, family = "", table = ""] of (await nft(["list", "tables"])).matchAll(NFT_TABLE)) {
    for (const line of (await nft(["list", "table", family, table])).split("\n")) {
      const words = line.split(/[\s[\],{}]+/).map((word) => word.replace(/^([\d.]+):\d+$/, "$1"));
      const text = `${line.trim()}, in the nftables table ${family} ${table}`;
      rules.push(...words.filter(isCanonical).map((address) => ({ address, text, environment: undefined })));
    }
  }
  return rules;
}

/** A node often has a backend that its kernel lacks. So this fails only when all of them failed, or one ran out of time. */
export async function findHostPorts(
  root: string,
  isIpv6: boolean,
  environments: Environments,
): Promise<HostPortRule[]> {
  const listings = environmentsFor(root, environments).flatMap((environment) => {
    const save = programIn(root, environment, isIpv6 ? "ip6tables-save" : "iptables-save");
    return save ? listIptables(save, environment) : [];
  });
  const nft = programIn(root, { PATH: SYSTEM_FOLDERS.join(":") }, "nft");
  const results = await Promise.allSettled([...listings, ...(nft ? [listNftables(nft)] : [])]);
  const failures = results.flatMap((result): Failure[] =>
    result.status === "rejected" ? [toFailure(result.reason)] : [],
  );
  const fatal = failures.find((failure) => failure instanceof TimeLimitFailure || failures.length === results.length);
  if (fatal) throw fatal;
  return results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
}

export async function deleteHostPort(root: string, rule: HostPortRule, onStart: (pid: number) => void): Promise<void> {
  const { address, text, environment } = rule;
  const restore = environment && programIn(root, environment, `${address.includes(":") ? "ip6" : "ip"}tables-restore`);
  if (!restore) throw new ToolFailure(`delete this rule by hand: ${text}`);
  await restore(["-w", "--noflush"], { input: `*nat\n${text.replace("-A", "-D")}\nCOMMIT\n`, onStart });
}
