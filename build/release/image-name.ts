// The name under which a cluster finds the image.
const LOCAL_IMAGE = "localhost/host-local-gc";
const SETTING = "HOST_LOCAL_GC_IMAGE";

/** The archive, the chart and the overlays all use this name. The workflow sets it to the place that it pushes to. */
export function imageRepository(): string {
  const repository = process.env[SETTING] || LOCAL_IMAGE;
  if (/^[a-z0-9.-]+(:\d+)?(\/[a-z0-9._-]+)+$/.test(repository)) return repository;
  throw new Error(`${SETTING} is "${repository}", and must be REGISTRY/NAME, in lower case and with no tag`);
}
