#pragma once

#include <string_view>

namespace cuwarden {

// The policy is a second line of defence: a browser would run or fetch nothing that slipped in.
inline constexpr std::string_view kReportHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>cuwarden report</title>
<style>
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2330; --faint: #586274;
  --rule: #d9dde4; --link: #1d55b8; --critical: #a3134f; --high: #b4410c; --medium: #7a5d00; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #12161c; --card: #1b212a; --ink: #e4e8ee; --faint: #9ba6b6; --rule: #353e4b;
    --link: #8db5ff; --critical: #ff8ab5; --high: #ffa070; --medium: #e3c35c; } }
body { margin: 0 auto; padding: 1.5rem 1rem 3rem; max-width: 76rem; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: .2rem 0 .4rem; font-size: 1.7rem; }
h2 { margin: 1.6rem 0 .5rem; font-size: 1.2rem; }
h3, h4 { margin: 0 0 .3rem; font-size: 1.05rem; }
p, ul { margin: .3rem 0; }
a { color: var(--link); }
.faint, dt, th, figcaption, summary { color: var(--faint); }
.card, .tiles div { background: var(--card); border: 1px solid var(--rule); border-radius: 8px;
  padding: .7rem 1rem; }
.card { margin: .7rem 0; }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(8rem, 1fr)); gap: .7rem;
  margin: .9rem 0; }
.tiles b { display: block; font-size: 1.6rem; }
.critical { color: var(--critical); } .high { color: var(--high); } .medium { color: var(--medium); }
.low { color: var(--faint); }
.scrolls { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; white-space: nowrap; }
th, td { padding: .3rem .9rem .3rem 0; text-align: left; vertical-align: top; }
.wraps { white-space: normal; min-width: 10rem; }
th { font-weight: normal; } td { border-top: 1px solid var(--rule); }
dl { display: grid; grid-template-columns: 6rem minmax(0, 1fr); gap: .1rem .6rem; margin: .5rem 0; }
dd { margin: 0; grid-column: 2; }
.module { margin-top: .7rem; padding-top: .7rem; border-top: 1px solid var(--rule); }
.module dd, code { font: 13px/1.65 ui-monospace, monospace; }
code { display: block; margin: .1rem 0 .4rem; padding: .2rem .5rem; border-radius: 4px;
  background: var(--page); white-space: pre-wrap; }
summary { cursor: pointer; }
figure { margin: .7rem 0; print-color-adjust: exact; }
.map { display: flex; flex-wrap: wrap; gap: 2px; margin-bottom: .4rem; }
.map i { width: 20px; height: 20px; font: bold 15px/20px sans-serif; }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1.1rem; font-size: 13px; }
figcaption span { display: flex; align-items: center; gap: .35rem; }
i { width: 14px; height: 14px; border-radius: 2px; color: #fff; text-align: center;
  font: bold 12px/14px sans-serif; }
.same { background: var(--rule); } .gone { background: #6b7280; } .added { background: #2563c9; }
.changed { background: #c9480c; } .mining { background: #b01557; }
.checked { background: #1f8a70; } .undeclared { background: #e0b13c; } .unchecked { background: #b01557; }
.chart { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: .2rem .5rem; font-size: 13px;
  margin: .3rem 0 .5rem; }
.scale, .axis { display: flex; justify-content: space-between; white-space: nowrap; }
.scale { flex-direction: column; text-align: right; line-height: 1; }
.columns { display: flex; gap: 3px; height: 9rem; }
.columns div { flex: 1; display: flex; flex-direction: column-reverse; background: var(--page); }
.bar { display: flex; height: 1.1rem; margin: .2rem 0 .4rem; print-color-adjust: exact; }
.columns span, .bar span { flex-basis: 2px; } .gauge { width: 30%; min-width: 5rem; }
</style></head>
)";

}  // namespace cuwarden
