// The output of `kubectl get nodes -o json`, or of `kubectl get node NAME -o json`.
import * as z from "zod/mini";
import { parseAddress, parseCidr, type Address, type Cidr } from "../../core/address.ts";
import { parseEditedJson } from "./edited-file.ts";
import { ErrorCode, Failure } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";

const nodeSchema = z.object({
  kind: z.optional(z.literal("Node")),
  metadata: z.object({ name: z.string() }),
  spec: z.nullish(z.object({ podCIDR: z.nullish(z.string()), podCIDRs: z.nullish(z.array(z.string())) })),
  status: z.nullish(
    z.object({ addresses: z.nullish(z.array(z.object({ type: z.nullish(z.string()), address: z.string() }))) }),
  ),
});
const listSchema = z.object({ items: z.array(nodeSchema) });

export interface ClusterNode {
  readonly name: string;
  readonly podCidr: Cidr | undefined;
  readonly podCidrs: readonly Cidr[];
  /** From either field. */
  readonly subnets: readonly Cidr[];
  readonly addresses: readonly Address[];
  /** An ExternalIP may be a NAT's, but these have to be on the node. */
  readonly internalIps: readonly Address[];
}

export function parseNodeList(file: string, text: string): ClusterNode[] {
  const invalid = (cause: string): Failure =>
    new Failure(ErrorCode.invalidConfig, `${file}: ${cause}; give the output of kubectl get nodes -o json`);
  if (text.trim() === "") throw invalid("it is empty");
  const value = parseEditedJson(file, text);
  const isList = typeof value === "object" && value !== null && "items" in value;
  const parsed = isList ? listSchema.safeParse(value) : nodeSchema.safeParse(value);
  if (!parsed.success) throw invalid(`${parsed.error.issues[0]?.path.join(".") || "its content"} is not a node's`);
  const items = "items" in parsed.data ? parsed.data.items : [parsed.data];
  if (items.length === 0) throw invalid("it lists no nodes");

  return items.map(({ metadata: { name }, spec, status }) => {
    const toCidr = (written: string): Cidr => {
      const cidr = parseCidr(written.trim());
      if (!cidr) throw invalid(`node ${name} has the podCIDR ${quote(written)}, which is not a CIDR`);
      return cidr;
    };
    const podCidr = spec?.podCIDR ? toCidr(spec.podCIDR) : undefined;
    const podCidrs = (spec?.podCIDRs ?? []).map(toCidr);
    const addressesOf = (wanted?: string): Address[] =>
      (status?.addresses ?? [])
        .filter(({ type }) => wanted === undefined || type === wanted)
        .flatMap(({ address }) => parseAddress(address.trim()) ?? []);
    const subnets = podCidrs.length > 0 ? podCidrs : [podCidr ?? []].flat();
    return { name, podCidr, podCidrs, subnets, addresses: addressesOf(), internalIps: addressesOf("InternalIP") };
  });
}
