// The buttons and forms that lead to an action. A read-only dashboard has none of them.
import { randomUUID } from "node:crypto";
import { html } from "hono/html";
import type { ActionName } from "../actions.js";
import { link, type Query, type Visit } from "../context.js";
import type { Content, Html } from "./html.js";

type ActionQuery = Query & { action: ActionName };

interface AddressForm {
  /** Unique on its page. The script remembers what was typed by it. */
  readonly id: string;
  readonly summary: string;
  readonly label: string;
  readonly value?: string;
  readonly button: string;
}

/** `once` lets the server tell a double click from a second decision. */
export function postForm(query: Query | URLSearchParams, content: Content, style = ""): Html {
  return html`<form class="${style}" method="post" action="${link("act", query)}" autocomplete="off"><input type="hidden" name="once" value="${randomUUID()}" data-kept>${content}</form>`;
}

/** A button that acts at once. */
export function actButton(visit: Visit, text: Content, query: ActionQuery, style = ""): Content {
  return (
    visit.canChange && postForm({ ...query, back: visit.here }, html`<button class="button ${style}">${text}</button>`)
  );
}

/** A button that leads to a confirmation. */
export function askButton(visit: Visit, text: Content, query: ActionQuery, style = ""): Content {
  return (
    visit.canChange &&
    html`<a class="button ${style}" href="${link("confirm", { ...query, back: visit.here })}">${text}</a>`
  );
}

/** A field for one address, folded away until it is wanted. */
export function addressForm(
  visit: Visit,
  query: ActionQuery,
  { id, summary, label, value, button }: AddressForm,
): Content {
  const fields = html`<input id="${id}" name="to" value="${value}" aria-label="${label}" inputmode="email" autocapitalize="off" spellcheck="false" required>
    <button class="button primary">${button}</button>`;
  return (
    visit.canChange &&
    html`<details><summary>${summary}</summary>${postForm({ ...query, back: visit.here }, fields, "address")}</details>`
  );
}
