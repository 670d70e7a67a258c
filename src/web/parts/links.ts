export type Query = Record<string, string | number | null | undefined>;

/** A relative address. Empty values are left out. */
export function link(page: string, query: Query | URLSearchParams = {}): string {
  const entries = query instanceof URLSearchParams ? [...query] : Object.entries(query);
  const text = new URLSearchParams(
    entries.flatMap(([name, value]): [string, string][] => (value ? [[name, String(value)]] : [])),
  ).toString();
  return text ? `${page}?${text}` : page;
}

/** The same view with some of its query changed, from its first page unless `page` is among the changes. */
export function linkWith(page: string, params: URLSearchParams, changes: Query): string {
  return link(page, { ...Object.fromEntries(params), page: undefined, ...changes });
}

/** Where an action began. It can only be a page of the dashboard. */
export function returnAddress(params: URLSearchParams): string {
  const back = params.get("back") ?? "";
  return /^(\.\/|[a-z]+)(\?[\w%&=+*.-]*)?$/.test(back) ? back : "./";
}
