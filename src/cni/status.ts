import { assertAvailable } from "../ipam/availability.ts";
import type { Verb } from "./call.ts";
import { openNetwork } from "./network.ts";

export const status: Verb = {
  since: "1.1.0",
  variables: [],
  // A config with no ranges is ready: runtimeConfig may bring them with each ADD.
  async run(call) {
    await assertAvailable(openNetwork(call));
    return undefined;
  },
};
