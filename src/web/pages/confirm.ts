import { html } from "hono/html";
import { actionNamed } from "../actions.js";
import { NotFound, returnAddress, type Visit } from "../context.js";
import { postForm } from "../parts/buttons.js";
import type { Page } from "../parts/layout.js";

export async function confirmPage(visit: Visit): Promise<Page> {
  const { ask } = actionNamed(visit.params);
  if (!ask || !visit.canChange) throw new NotFound("This dashboard cannot do that", "Nothing was changed.");
  const { title, consequence, details, yes, isDestructive } = await ask(visit);
  const choices = html`<a class="button" href="${returnAddress(visit.params)}">${yes ? "Cancel" : "Go back"}</a>
    ${yes && html`<button class="button primary ${isDestructive && "danger"}">${yes}</button>`}`;
  const body = html`<section class="card dialog"><h1>${title}</h1><p>${consequence}</p>${details}${postForm(visit.params, choices, "actions")}</section>`;
  return { title, body, isStill: true };
}
