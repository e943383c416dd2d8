// The one reader of network interfaces, for the plugin and the commands alike.
import * as z from "zod/mini";
import { parseAddress, type Cidr } from "../../core/address.ts";
import { ToolFailure } from "../../core/errors.ts";
import { TimeLimitFailure } from "../tools.ts";
import { ipJson, type IpOptions } from "./ip.ts";

const text = z.optional(z.string());
const number = z.optional(z.number());
const flag = z.optional(z.boolean());

const rawSchema = z.object({
  ifindex: z.number(),
  ifname: z.string(),
  altnames: z.optional(z.array(z.string())),
  address: text,
  flags: z.optional(z.array(z.string())),
  link_index: number,
  link_netnsid: number,
  master: text,
  linkinfo: z.optional(z.object({ info_kind: text })),
  addr_info: z.optional(
    z.array(z.object({ local: text, prefixlen: number, scope: text, secondary: flag, dynamic: flag })),
  ),
});
/** Every netns has `lo`, so an empty list comes from a tool that is broken. */
const listSchema = z.array(rawSchema).check(z.minLength(1));
/** Older releases of `ip` print an empty object for each link that a filter leaves out. */
const filteredSchema = z.array(z.object({ ifindex: number }));

type RawInterface = z.output<typeof rawSchema>;

export interface InterfaceAddress extends Cidr {
  readonly isGlobal: boolean;
  /** An IPv4 address that came after another in its subnet. */
  readonly isSecondary: boolean;
  /** It has a lifetime, as those from DHCP do. */
  readonly isDynamic: boolean;
}

export interface Interface {
  readonly name: string;
  /** Such as enp0s3 beside ens3. The kernel takes any of them. */
  readonly otherNames: readonly string[];
  readonly index: number;
  /** Set when its other end, or its parent, is in another netns: the index there. */
  readonly peerIndex: number | undefined;
  /** The small number by which this netns knows that other one. */
  readonly peerNetnsId: number | undefined;
  readonly isUp: boolean;
  readonly mac: string | undefined;
  /** "veth", "bridge" and the like. A physical device has none. */
  readonly kind: string | undefined;
  readonly master: string | undefined;
  readonly addresses: readonly InterfaceAddress[];
}

/** Without details, only these kinds are asked for. A link of any other kind counts as physical, which keeps more leases. */
const KINDS_THAT_MATTER = ["veth", "bridge", "vxlan", "tun", "dummy", "wireguard"];

async function listWithoutDetails(options: IpOptions): Promise<RawInterface[]> {
  const links = await ipJson(listSchema, ["addr"], options);
  const kinds = new Map<number | undefined, string>();
  for (const kind of KINDS_THAT_MATTER) {
    for (const { ifindex } of await ipJson(filteredSchema, ["link", "show", "type", kind], options)) {
      kinds.set(ifindex, kind);
    }
  }
  return links.map((link) => ({ ...link, linkinfo: { info_kind: kinds.get(link.ifindex) } }));
}

/** On Linux 6.14 and later, Ubuntu's `ip` prints broken JSON or crashes when it comes to a VXLAN device's details. */
function list(options: IpOptions): Promise<RawInterface[]> {
  return ipJson(listSchema, ["-d", "addr"], options).catch((error: unknown) => {
    if (error instanceof ToolFailure && !(error instanceof TimeLimitFailure)) return listWithoutDetails(options);
    throw error;
  });
}

function addressesOf({ addr_info = [] }: RawInterface): InterfaceAddress[] {
  return addr_info.flatMap(({ local = "", prefixlen = 0, scope, secondary = false, dynamic = false }) => {
    const address = parseAddress(local);
    const traits = { isGlobal: scope === "global", isSecondary: secondary, isDynamic: dynamic };
    return address ? [{ address, prefix: prefixlen, ...traits }] : [];
  });
}

export async function readInterfaces(options: IpOptions = {}): Promise<Interface[]> {
  return (await list(options)).map((raw) => ({
    name: raw.ifname,
    otherNames: raw.altnames ?? [],
    index: raw.ifindex,
    // Before 5.1 the kernel leaves the peer's index out when it equals the link's own.
    peerIndex: raw.link_netnsid === undefined ? undefined : (raw.link_index ?? raw.ifindex),
    peerNetnsId: raw.link_netnsid,
    isUp: raw.flags?.includes("UP") ?? false,
    mac: raw.address,
    kind: raw.linkinfo?.info_kind,
    master: raw.master,
    addresses: addressesOf(raw),
  }));
}
