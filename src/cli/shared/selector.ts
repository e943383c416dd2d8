// Reading the address, pod or ID that an operator typed.
import { formatAddress, parseAddressOrCidr } from "../../core/address.ts";

const SHORTEST_ID_PREFIX = 6;

/** In the spelling that leases have, if it is an address at all. */
export function canonicalAddress(text: string): string | undefined {
  const address = parseAddressOrCidr(text);
  return address && formatAddress(address);
}

/** `list` and `crictl` show only the start of a runtime's ID. */
export function isPrefixOfId(text: string, containerId: string): boolean {
  return text.length >= SHORTEST_ID_PREFIX && /^[0-9a-f]{32,}$/.test(containerId) && containerId.startsWith(text);
}

interface Subject {
  readonly address?: string | null | undefined;
  readonly pod?: string | null | undefined;
  readonly containerId?: string | undefined;
}

/** Those with this address, pod or container ID. The start of a pod's name or of an ID will do, if nothing has it whole. */
export function selectBy<Item extends Subject>(text: string | undefined, items: readonly Item[]): readonly Item[] {
  if (text === undefined) return items;
  const wanted = canonicalAddress(text);
  if (wanted !== undefined) return items.filter(({ address }) => address === wanted);
  const namesOf = ({ pod }: Item): string[] => (pod ? [pod, pod.slice(pod.indexOf("/") + 1)] : []);
  const exact = items.filter((item) => item.containerId === text || namesOf(item).includes(text));
  const startsSo = (item: Item): boolean =>
    namesOf(item).some((name) => name.startsWith(text)) || isPrefixOfId(text, item.containerId ?? "");
  return exact.length > 0 ? exact : items.filter(startsSo);
}
