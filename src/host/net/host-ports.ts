// The node's rules that send a host port to a pod. kube-proxy's rules for a Service are no host ports.
import path from "node:path";
import { isCanonical } from "../../core/address.ts";
import { exitStatusOf, toFailure, ToolFailure } from "../../core/errors.ts";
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

/** A node often has an iptables that its kernel does not support. So one that works is enough, unless another hangs. */
async function anyThatWorks(listings: readonly Promise<HostPortRule[]>[]): Promise<HostPortRule[]> {
  const results = await Promise.allSettled(listings);
  const failures = results.flatMap((result) => (result.status === "rejected" ? [toFailure(result.reason)] : []));
  const fatal = failures.find((failure) => failure instanceof TimeLimitFailure || failures.length === results.length);
  if (fatal) throw fatal;
  return results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
}

const iptablesIn = (root: string, environment: ToolEnvironment, isIpv6: boolean, verb: string): Run | undefined =>
  programIn(root, environment, `${isIpv6 ? "ip6" : "ip"}tables-${verb}`);

export async function findHostPorts(
  root: string,
  isIpv6: boolean,
  environments: Environments,
): Promise<HostPortRule[]> {
  const listings = environmentsFor(root, environments).flatMap((environment) => {
    const save = iptablesIn(root, environment, isIpv6, "save");
    return save ? listIptables(save, environment) : [];
  });
  await anyThatWorks(listings);
  // The same holds for nftables, on a node whose iptables works.
  const nft = programIn(root, { PATH: SYSTEM_FOLDERS.join(":") }, "nft");
  return anyThatWorks(nft ? [...listings, listNftables(nft)] : listings);
}

export async function deleteHostPort(root: string, rule: HostPortRule, onStart: (pid: number) => void): Promise<void> {
  const { address, text, environment } = rule;
  const [save, restore] = ["save", "restore"].map(
    (verb) => environment && iptablesIn(root, environment, address.includes(":"), verb),
  );
  if (!save || !restore) throw new ToolFailure(`delete this rule by hand: ${text}`);
  try {
    await restore(["-w", "--noflush"], { input: `*nat\n${text.replace("-A", "-D")}\nCOMMIT\n`, onStart });
  } catch (error) {
    // Two copies of iptables can list the same rule, and the runtime's own DEL can remove it.
    if (exitStatusOf(error) === undefined || (await save([])).includes(`${text}\n`)) throw error;
  }
}
