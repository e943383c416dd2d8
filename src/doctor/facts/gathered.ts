// Evidence from many sources, where one that cannot be read must not hide the others.

export interface Gathered<Value> {
  readonly values: readonly Value[];
  readonly errors: readonly unknown[];
}

/** A value, and where the operator would change it. */
export interface Sourced<Value> {
  readonly value: Value;
  readonly source: string;
}

export const known = <Value>(values: readonly Value[]): Gathered<Value> => ({ values, errors: [] });

export function attempt<Value>(read: () => readonly Value[]): Gathered<Value> {
  try {
    return { values: read(), errors: [] };
  } catch (error) {
    return { values: [], errors: [error] };
  }
}

export function merge<Value>(...parts: readonly Gathered<Value>[]): Gathered<Value> {
  return { values: parts.flatMap(({ values }) => values), errors: parts.flatMap(({ errors }) => errors) };
}

export function attemptEach<Item, Value>(
  items: Gathered<Item>,
  read: (item: Item) => readonly Value[],
): Gathered<Value> {
  return merge({ values: [], errors: items.errors }, ...items.values.map((item) => attempt(() => read(item))));
}

export const fromFlag = <Value>(source: string, values: readonly Value[] = []): Sourced<Value>[] =>
  values.map((value) => ({ value, source }));

/** One entry for each key, which names all of its sources. */
export function distinct<Value>(items: readonly Sourced<Value>[], keyOf: (value: Value) => string): Sourced<Value>[] {
  return [...Map.groupBy(items, ({ value }) => keyOf(value)).values()].flatMap((group) => {
    const source = [...new Set(group.map((item) => item.source))].join(" and ");
    return group[0] ? { value: group[0].value, source } : [];
  });
}
