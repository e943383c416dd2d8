// Judges the reports in test/fixtures/reports again. Each NAME.json has a NAME.expected.json, which gives the verdicts
// that it should get, by network and address. To make a test of a bug report, put those two files there.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { readConfig } from "../../src/core/config.ts";
import { parseGoJson } from "../../src/core/go-json.ts";
import { makePlan } from "../../src/rules/plan.ts";

const FOLDER = path.join(import.meta.dirname, "../fixtures/reports");
const read = (file) => JSON.parse(fs.readFileSync(path.join(FOLDER, file), "utf8"));

for (const file of fs.readdirSync(FOLDER).filter((name) => !name.endsWith(".expected.json"))) {
  test(`the report ${file} gets the expected verdicts`, () => {
    const { networks } = read(file);
    const expected = Object.entries(read(file.replace(/\.json$/, ".expected.json")));
    assert.ok(expected.length > 0, "it expects nothing");
    for (const [name, states] of expected) {
      const { view, config } =
        networks.find((network) => network.name === name) ?? assert.fail(`it has no network ${name}`);
      const { judgements } = makePlan(view, readConfig(parseGoJson(JSON.stringify({ name, ipam: config }))));
      for (const [address, state] of Object.entries(states)) {
        const { verdict } =
          judgements.find((lease) => lease.address === address) ?? assert.fail(`${address} has no lease`);
        assert.equal(verdict.state, state, `${address} is ${verdict.state}: ${verdict.reason}`);
      }
    }
  });
}
