// What `reuse: "longest-idle"` and `sticky` know of the past. It is bounded, and the oldest is forgotten first.
import { printable } from "./text.ts";

const MOST_ADDRESSES = 4096;
const MOST_PODS = 2048;
const MOST_ADDRESSES_OF_A_POD = 16;
/** The end of a container ID is enough to tell a pod's sandboxes apart. */
const SANDBOX_ID_LENGTH = 8;

export interface PodInterface {
  /** As `namespace/name`. */
  readonly pod?: string | undefined;
  readonly ifname?: string | undefined;
}

export interface RememberedPod {
  readonly address: string;
  readonly pod: string;
  readonly ifname: string;
}

/** An address that was given to a sandbox, or freed. */
export interface AddressChange extends PodInterface {
  readonly address: string;
  readonly containerId: string;
  readonly isGiven: boolean;
}

/** Plain text, because every ADD with one of the keys loads it, and thousands of objects would cost milliseconds. */
export interface PastSummary {
  /** Addresses with spaces between them, the oldest first. */
  readonly used: string;
  /** Lines of `IFNAME POD<tab>SANDBOX ADDRESS…`, the oldest first. Each starts with its line break. */
  readonly pods: string;
  /** The addresses in `pods`, each once. */
  readonly remembered: string;
}

/** An interface's name has no space in it, and a printable name no tab or line break. */
const keyOf = ({ pod = "", ifname = "" }: PodInterface): string => printable(`${ifname} ${pod}`);

const wordsOf = (text: string): string[] => (text === "" ? [] : text.split(" "));

export class PastUse {
  /** In the order in which they were last given or freed, the oldest first. */
  readonly used: Set<string>;
  private readonly summary: PastSummary;
  /** The pods that have changed since the summary: their latest sandbox, then its addresses. */
  private readonly changed = new Map<string, string[]>();

  constructor(summary: PastSummary = { used: "", pods: "", remembered: "" }) {
    this.summary = summary;
    this.used = new Set(wordsOf(summary.used));
  }

  record(change: AddressChange): void {
    const { address, containerId, pod, isGiven } = change;
    this.used.delete(address);
    this.used.add(address);
    if (pod === undefined) return;
    const key = keyOf(change);
    const sandbox = containerId.slice(-SANDBOX_ID_LENGTH);
    // An ADD gives all of a sandbox's addresses at once, so it spares the search of the summary.
    const [latest = sandbox, ...addresses] = isGiven ? (this.changed.get(key) ?? []) : this.entryOf(key);
    // An earlier sandbox's lease may be freed long after the pod has moved on.
    if (latest !== sandbox && !isGiven) return;
    const others = latest === sandbox ? addresses.filter((other) => other !== address) : [];
    this.changed.delete(key);
    this.changed.set(key, [sandbox, address, ...others.slice(0, MOST_ADDRESSES_OF_A_POD - 1)]);
  }

  /** The latest first. */
  addressesOf(podInterface: PodInterface): string[] {
    return this.entryOf(keyOf(podInterface)).slice(1);
  }

  /** Every pod's last addresses. One that its pod has left for another stays in until the next summary. */
  rememberedAddresses(): Set<string> {
    const recent = [...this.changed.values()].flatMap((entry) => entry.slice(1));
    return new Set(wordsOf(this.summary.remembered).concat(recent));
  }

  rememberedPods(): RememberedPod[] {
    return this.allPods().flatMap(([key, [, ...addresses]]) => {
      const [ifname, pod] = [key.slice(0, key.indexOf(" ")), key.slice(key.indexOf(" ") + 1)];
      return addresses.map((address) => ({ address, pod, ifname }));
    });
  }

  summarise(): PastSummary {
    const pods = this.allPods().slice(-MOST_PODS);
    return {
      used: [...this.used].slice(-MOST_ADDRESSES).join(" "),
      pods: pods.map(([key, entry]) => `\n${key}\t${entry.join(" ")}`).join(""),
      remembered: [...new Set(pods.flatMap(([, entry]) => entry.slice(1)))].join(" "),
    };
  }

  private entryOf(key: string): string[] {
    const recent = this.changed.get(key);
    if (recent) return recent;
    const { pods } = this.summary;
    const start = pods.indexOf(`\n${key}\t`);
    if (start < 0) return [];
    const end = pods.indexOf("\n", start + 1);
    return wordsOf(pods.slice(start + key.length + 2, end < 0 ? undefined : end));
  }

  private allPods(): [string, string[]][] {
    const earlier = this.summary.pods.split("\n").flatMap((line): [string, string[]][] => {
      const [key = "", entry] = line.split("\t");
      return entry === undefined || this.changed.has(key) ? [] : [[key, wordsOf(entry)]];
    });
    return [...earlier, ...this.changed];
  }
}
