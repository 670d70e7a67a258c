import { html } from "hono/html";
import { actionNamed } from "../actions/actions.js";
import { NotFound, type Visit } from "../context.js";
import type { Page } from "../parts/layout.js";
import { link, returnAddress } from "../parts/links.js";

export async function confirmPage(visit: Visit): Promise<Page> {
  const { ask } = actionNamed(visit.params);
  if (!ask || !visit.canChange) throw new NotFound("This dashboard cannot do that", "Nothing was changed.");
  const { title, consequence, details, yes, isDestructive } = await ask(visit);
  const body = html`<section class="card dialog"><h1>${title}</h1><p>${consequence}</p>${details}
    <form class="actions" method="post" action="${link("act", visit.params)}">
      <a class="button" href="${returnAddress(visit.params)}">${yes ? "Cancel" : "Go back"}</a>
      ${yes && html`<button class="button primary ${isDestructive && "danger"}">${yes}</button>`}</form></section>`;
  return { title, body, isStill: true };
}
