// A payload gets a mark when it is claimed: {"jobqMark":"ID/CLAIMS/TOKEN", in place of its opening brace.
//  - TOKEN makes each claim a different member of the reserved set, so a worker that lost its lease finds nothing.
//  - CLAIMS counts attempts on top of the payload's own, so that no script has to rewrite JSON.
//  - ID names a payload that has no id, and keeps two identical ones apart.
// A marked payload is still JSON that Laravel can run. Text that has no opening brace follows a "!" in place of the comma.

export interface Mark {
  readonly id: string;
  readonly claims: number;
}

const MARK = /^\{"jobqMark":"([\w.]+)\/(\d+)\/[\w.]*"([,!])/;
const LONGEST_MARK = 128;
const BRACE = Buffer.from("{");

export function readMark(member: Buffer): { mark?: Mark; body: Buffer; opening: "{" | "" } {
  const [found, id = "", claims, separator] = MARK.exec(member.toString("latin1", 0, LONGEST_MARK)) ?? [];
  if (found === undefined) return { body: member, opening: "" };
  const mark = { id, claims: Number(claims) };
  return { mark, body: member.subarray(found.length), opening: separator === "," ? "{" : "" };
}

/** What a claimed member was before this claim. The mark stays only where it has an id or a count to keep. */
export function beforeClaim(member: Buffer, jobId: string): Buffer {
  const { mark, body, opening } = readMark(member);
  if (!mark) return member;
  if (mark.claims === 1 && mark.id !== jobId) return opening ? Buffer.concat([BRACE, body]) : body;
  return Buffer.concat([Buffer.from(`{"jobqMark":"${mark.id}/${mark.claims - 1}/"${opening ? "," : "!"}`), body]);
}

export const MARK_IN_LUA = `
local function read_mark(member)
  return string.match(member, '^{"jobqMark":"([%w_.]+)/(%d+)/[%w_.]*"()[,!]')
end

-- The token is a job id. Adding to its last digits gives each payload of one call an id of its own.
-- Lua hashes every string that it makes, so the payload is copied as few times as it can be.
local function marked(member, token, nth, claims)
  local id, earlier, rest = read_mark(member)
  local separator, body = '!', member
  if id then
    claims, separator, body = claims + earlier, '', string.sub(member, rest)
  else
    id = string.format('%s%08d', string.sub(token, 1, -9), (string.sub(token, -8) + nth) % 1e8)
    if string.sub(member, 1, 1) == '{' then separator, body = ',', string.sub(member, 2) end
  end
  return string.format('{"jobqMark":"%s/%d/%s"%s', id, claims, token, separator) .. body
end
`;
