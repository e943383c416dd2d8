// A release's components as a CycloneDX document.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { Enums, Models, Serialize, Spec } from "@cyclonedx/cyclonedx-library";
import type { Component } from "./components.ts";

function modelOf({ name, version, purl, source, licence }: Component): Models.Component {
  const model = new Models.Component(Enums.ComponentType.Library, name, { version, purl, bomRef: purl });
  model.externalReferences.add(new Models.ExternalReference(source, Enums.ExternalReferenceType.SourceDistribution));
  if (licence !== undefined) model.licenses.add(new Models.LicenseExpression(licence));
  return model;
}

export function writeSbom(file: string, version: string, components: readonly Component[]): void {
  const product = new Models.Component(Enums.ComponentType.Application, "host-local-gc", {
    version,
    bomRef: "host-local-gc",
  });
  const bom = new Models.Bom({
    serialNumber: `urn:uuid:${randomUUID()}`,
    metadata: new Models.Metadata({ component: product, timestamp: new Date() }),
  });
  for (const component of new Map(components.map((each) => [each.purl, each])).values()) {
    const model = modelOf(component);
    bom.components.add(model);
    product.dependencies.add(model.bomRef);
  }
  const serializer = new Serialize.JsonSerializer(new Serialize.JSON.Normalize.Factory(Spec.Spec1dot6));
  fs.writeFileSync(file, `${serializer.serialize(bom, { sortLists: true, space: 2 })}\n`);
}
