// The setup of an ADD is the same for many leases, so it is a note of its own that their records name.
import { setupSchema, type Setup } from "../core/setup.ts";
import { checksum } from "./journal.ts";
import { recordedAddresses, type Store } from "./store.ts";

const LATEST = "@setup";
const PREFIX = "@setup:";

export interface Setups {
  readonly byId: ReadonlyMap<string, Setup>;
  readonly latest: Setup | undefined;
}

const idsIn = ({ journal }: Store): string[] =>
  journal
    .keys()
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => key.slice(PREFIX.length));

export function readSetups(store: Store): Setups {
  const byId = new Map<string, Setup>();
  for (const id of idsIn(store)) {
    const setup = setupSchema.safeParse(store.journal.get(PREFIX + id)).data;
    if (setup) byId.set(id, setup);
  }
  const latest = store.journal.get(LATEST);
  return { byId, latest: Array.isArray(latest) ? byId.get(String(latest[0])) : undefined };
}

function dropUnused(store: Store): void {
  const { journal } = store;
  const used = new Set(
    recordedAddresses(store).map((key) => (journal.peek(key) as { setup?: unknown } | undefined)?.setup),
  );
  for (const id of idsIn(store)) if (!used.has(id)) journal.delete(PREFIX + id);
}

/** Returns the setup's ID. `make` is called only for `traits` that are new, or whose note is damaged. */
export function rememberSetup(store: Store, traits: readonly unknown[], make: () => Setup): string {
  const id = checksum("", JSON.stringify(traits));
  if (store.journal.get(PREFIX + id) === undefined) {
    dropUnused(store);
    store.journal.set(PREFIX + id, make());
  }
  store.journal.set(LATEST, [id]);
  return id;
}
