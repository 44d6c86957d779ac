# Model families; pricing/README.md explains the keys.
# scripts/fit_families writes `fitted` and `margin`, and keeps no comments: use `note`.
name: base
style: {tokenizer: o200k_base, tools: json, response_schema: json, arguments: json, replay: turn,
  reasoning_text: reasoning, envelope: 300, escapes_parallel_results: false, scripts: typical}
prior: {tokens: 1.0, request: 3.0, system_message: 4.0, user_message: 4.0, assistant_message: 4.0,
  tool_message: 4.0, call: 10.0, call_name: 1.0, result: 4.0, tools: 60.0, tool: 6.0, reasoning: 4.0,
  sealed: 0.16, script_tokens: 1.0}
fit: nothing
margin: [0.15, 100]
variants:
- name: openai
  note: The tokenizer is the real one, so only the framing is fitted.
  family: [openai]
  style: {tools: typescript, response_schema: compact, reasoning_text: summary, envelope: 900,
    scripts: ''}
  prior: {call: 4.0, result: 0.0, tools: 12.0, tool: 0.0, speaker: 1.0, preamble_alone: 4.0, batched_escapes: 0.7}
  fit: framing
  exact: [system_message, user_message, assistant_message, tool_message, turn, system, no_system]
  fitted: {batched_escapes: 0.084, call: 1.8, call_name: 0.109, choice_named: 5.5, parallel_call: 2.1,
    parallel_calls: 2.0, preamble_alone: -1.3, reasoning: 0.8, result: 1.8, schema: 5.5, schema_tokens: -0.025,
    sealed: -0.008, tool: -0.6, tool_list: 36.4, tool_tokens: 0.007, tools: 8.7}
  least_margin: 0.02
  margin: [0.02, 15]
  variants:
  - name: gpt-4
    model: ^gpt-(3|4($|-))
    style: {tokenizer: cl100k_base, escapes_parallel_results: true}
    fit: framing
    fitted: {batched_escapes: 0.021, call: -0.7, call_name: 0.018, parallel_call: 0.3, parallel_calls: 0.2,
      preamble_alone: -0.2, result: -0.7, tool: -2.2, tool_tokens: 0.012, tools: -5.4}
  - name: gpt-4o
    model: ^(chat)?gpt-(4|audio|realtime)
    style: {escapes_parallel_results: true}
    fit: framing
    fitted: {batched_escapes: 0.063, call: -0.2, call_name: -0.007, choice_named: 9.7, parallel_call: 3.4,
      parallel_calls: 2.0, preamble_alone: 0.9, result: -0.2, schema: 3.3, schema_tokens: 0.011,
      sealed: -0.006, tool: 0.9, tool_tokens: -0.014, tools: -9.4}
    variants:
    - name: gpt-4o-responses
      formats: [OPENAI_RESPONSES]
      style: {escapes_parallel_results: false}
      fit: framing
      fitted: {call: 2.1, call_name: 0.048, choice_forced: 9.0, choice_named: -5.5, choice_none: 4.9,
        preamble_alone: -4.6, result: 2.1, sealed: -0.006, tool: -0.4, tool_tokens: 0.035}
  - name: gpt-5
    note: Also the o-series and whatever comes later.
    fit: framing
    fitted: {call: 2.7, call_name: 0.098, choice_named: -4.2, parallel_call: -1.6, parallel_calls: -0.2,
      preamble_alone: -2.1, reasoning: 0.8, request: -0.5, result: 2.7, schema: 2.2, schema_tokens: -0.036,
      sealed: -0.002, tool: 0.7, tool_list: 36.4, tool_tokens: 0.009, tools: 23.5}
    variants:
    - name: gpt-5-responses
      formats: [OPENAI_RESPONSES]
      fit: framing
      fitted: {call: 2.8, call_name: 0.152, choice_named: -3.1, preamble_alone: -1.5, reasoning: 0.8,
        result: 2.8, schema_tokens: 0.062, sealed: -0.002, tool: 0.9, tool_list: 36.4, tool_tokens: 0.014,
        tools: -29.0}
      variants:
      - name: gpt-5.6-responses
        model: ^gpt-(5\.[6-9]|[6-9])
        style: {replay: all}
        fit: nothing
    - name: gpt-5-chat
      formats: [OPENAI_CHAT]
      fit: framing
      fitted: {call: -0.1, call_name: -0.053, parallel_call: -1.6, parallel_calls: -0.2, preamble_alone: -0.6,
        result: -0.1, schema: 4.2, schema_tokens: -0.097, tool: -0.2, tool_tokens: -0.005, tools: 52.5}
- name: gpt-oss
  note: Harmony opens with a system message of its own.
  family: [gpt-oss]
  style: {tools: typescript, scripts: ''}
  prior: {request: 65.0, tools: 35.0, tool: 0.0, call: 12.0, result: 8.0}
  fit: framing
  fitted: {assistant_message: 0.156, call: -1.5, call_name: -0.069, choice_forced: 5.4, no_system: -0.8,
    preamble_alone: 1.3, reasoning: 1.8, request: -1.0, result: -1.5, schema: 23.4, schema_tokens: -0.052,
    system: 0.8, system_message: 0.048, thinking: 3.3, tool: -1.7, tool_message: -0.091, tool_tokens: -0.017,
    tools: -4.2, turn: 0.077, user_message: 0.25}
  least_margin: 0.03
  margin: [0.03, 25]
- name: claude-exact
  note: Claude with the exact extra, so only the framing is fitted. Its variants mirror those
    below.
  family: [claude]
  needs: claude-3
  style: {arguments: parameters, tokenizer: claude-3, scripts: ''}
  prior: {system_message: 0.0, user_message: 0.0, assistant_message: 0.0, tool_message: 0.0, turn: 4.0,
    call: 25.0, argument: 10.0, result: 15.0, tools: 346.0, tool: 15.0, schema: 100.0}
  fit: framing
  fitted: {argument: 1.821, assistant_message: -1.343, call: -0.8, call_name: 0.108, choice_forced: 53.9,
    choice_named: 36.3, citations: 448.0, no_system: -0.2, parallel_call: 8.5, parallel_calls: 4.8,
    preamble_alone: -0.9, reasoning: 0.1, result: -0.8, schema: 8.3, schema_tokens: 0.206, sealed: 0.002,
    system: 0.2, system_message: 0.104, thinking: 14.4, tool: -7.5, tool_message: -0.072, tool_tokens: 0.005,
    turn: -0.436, user_message: 0.577}
  least_margin: 0.02
  margin: [0.02, 13]
  variants:
  - name: claude-3-exact
    model: ^claude-(instant|2|3-(haiku|sonnet|opus)|3-5)
    fit: framing
    fitted: {argument: 1.1, assistant_message: -0.482, call: 0.1, call_name: 0.016, choice_named: -7.7,
      no_system: -0.4, parallel_call: 3.7, parallel_calls: 1.8, preamble_alone: -0.8, request: 0.4,
      result: 0.1, system: 0.4, tool: -1.9, tool_tokens: -0.011, tools: -51.2, turn: -0.079, user_message: 0.284}
    variants:
    - name: claude-3-opus-exact
      model: 3-opus
      prior: {tools: 530.0, choice_forced: -249.0, choice_named: -249.0}
      fit: framing
      fitted: {no_system: 0.5, preamble_alone: 0.1, request: -0.6, system: -0.6, tool: 0.1, tool_tokens: 0.003,
        tools: 54.5}
    - name: claude-3-sonnet-exact
      model: 3-sonnet
      prior: {tools: 159.0, choice_forced: 76.0, choice_named: 76.0}
      fit: framing
      fitted: {argument: 0.104, assistant_message: 0.026, call: 0.4, call_name: 0.012, preamble_alone: 0.1,
        result: 0.4, tool: 0.1, tool_tokens: -0.003, tools: 52.4, turn: 0.013, user_message: 0.026}
    - name: claude-3-haiku-exact
      model: haiku
      prior: {tools: 264.0, choice_forced: 76.0, choice_named: 76.0}
      fit: framing
      fitted: {argument: 0.243, assistant_message: -0.588, call: 1.0, choice_named: -7.7, no_system: 0.5,
        preamble_alone: -0.6, request: -0.7, result: 1.0, system: -0.5, tool: -1.5, tool_tokens: 0.018,
        tools: 51.6, turn: -0.132, user_message: 0.175}
  - name: claude-4-exact
    model: ^claude-(3-7|(sonnet|opus)-4(-[01])?($|\D*$))
    fit: framing
    fitted: {argument: 0.122, assistant_message: -0.113, call: 0.5, call_name: 0.157, choice_forced: -53.7,
      choice_named: -64.1, no_system: 0.2, parallel_call: 4.5, parallel_calls: 2.3, preamble_alone: -1.0,
      reasoning: 0.6, result: 0.5, system: -0.2, thinking: 14.1, tool: -1.5, tools: -34.0, turn: -0.056,
      user_message: -0.112}
  - name: claude-4.5-exact
    model: ^claude-\w+-4-[56]
    fit: framing
    fitted: {argument: 0.324, assistant_message: -0.462, call: 1.6, call_name: -0.014, choice_forced: 37.6,
      choice_named: 61.1, citations: 102.0, no_system: 0.2, parallel_call: 0.3, parallel_calls: 0.7,
      preamble_alone: -0.2, reasoning: -1.1, result: 1.6, schema: -9.2, schema_tokens: 0.199,
      system: -0.2, system_message: -0.151, thinking: 14.6, tool: -2.6, tool_message: -0.072,
      tool_tokens: -0.004, tools: 150.2, turn: -0.158, user_message: 0.446}
    variants:
    - name: claude-4.6-exact
      model: opus|4-6
      style: {replay: all}
      fit: framing
      fitted: {assistant_message: -0.066, call: 0.1, call_name: 0.027, citations: 30.2, no_system: -0.5,
        parallel_call: 1.2, parallel_calls: 0.4, preamble_alone: -0.5, reasoning: -1.9, request: 0.5,
        result: 0.1, schema_tokens: 0.051, system: 0.5, system_message: -0.144, thinking: -11.8,
        tool_message: -0.072, tool_tokens: 0.004, turn: -0.033, user_message: 0.07}
  - name: claude-4.7-exact
    note: The tokenizer of Opus 4.7 and later.
    style: {replay: all, tokenizer: claude-4.7}
    fit: framing
    fitted: {argument: 0.276, assistant_message: -0.286, call: -3.0, call_name: -0.051, choice_forced: 70.0,
      choice_named: 47.0, citations: 346.0, no_system: -0.2, preamble_alone: 1.1, reasoning: 0.6,
      request: -0.4, result: -3.0, schema: 17.6, schema_tokens: 0.007, sealed: 0.002, system: 0.2,
      system_message: 0.255, thinking: -14.3, tool: -1.6, tool_tokens: 0.019, tools: -63.1, turn: -0.143,
      user_message: -0.041}
    least_margin: 0.02
    margin: [0.02, 196]
    variants:
    - name: claude-opus-4.7-exact
      model: opus-4-7
      fit: framing
      fitted: {assistant_message: 0.354, choice_forced: 189.1, no_system: 7.6, request: 23.0,
        schema: -17.2, schema_tokens: -0.018, system: -6.7, thinking: -25.9, tool: 0.3, tool_tokens: 0.024,
        tools: 189.1, turn: 0.192, user_message: 0.412}
    - name: claude-sonnet-5-exact
      model: sonnet
      fit: framing
      fitted: {argument: 0.277, assistant_message: -0.232, call: -1.9, call_name: -0.026, choice_forced: -4.1,
        choice_named: 47.0, citations: 25.8, no_system: 0.1, reasoning: 0.6, result: -1.9, sealed: 0.002,
        system: -0.1, tool: -1.4, tool_tokens: -0.011, tools: 70.6, turn: -0.116, user_message: -0.232}
- name: claude
  note: Calls are written as tagged parameters. Opus 4.5 and Sonnet 4.6 began to keep old thinking.
  family: [claude]
  style: {arguments: parameters, scripts: claude-3}
  prior: {tokens: 1.15, wide_bytes: 0.2, system_message: 0.0, user_message: 0.0, assistant_message: 0.0,
    tool_message: 0.0, turn: 4.0, call: 25.0, argument: 10.0, result: 15.0, tools: 346.0, tool: 15.0,
    schema: 100.0}
  exact: [words, letter_then_mark, space_then_digit]
  fitted: {argument: 2.228, assistant_message: -1.46, call_name: 0.109, capitals: 0.108, choice_forced: 55.4,
    choice_named: 39.3, choice_none: -2.7, citations: 449.7, digits: 0.043, mark_then_letter: 0.457,
    mark_then_newline: 0.307, newlines: 0.392, parallel_call: 10.5, parallel_calls: 4.4, preamble_alone: 0.4,
    schema: 10.1, schema_tokens: 0.157, sealed: -0.001, system_message: 0.609, thinking: 14.2,
    tokens: -0.111, tool: -5.7, tool_message: -0.059, tool_tokens: -0.12, tools: -2.1, turn: -0.496,
    user_message: 0.044, wide_bytes: 0.007}
  least_margin: 0.06
  margin: [0.06, 11]
  variants:
  - name: claude-3
    model: ^claude-(instant|2|3-(haiku|sonnet|opus)|3-5)
    fit: framing
    fitted: {argument: 2.354, assistant_message: -0.623, call: -2.1, call_name: 0.068, choice_named: -8.9,
      no_system: -0.9, parallel_call: 7.0, parallel_calls: 3.5, preamble_alone: -1.5, request: 1.1,
      result: -2.1, system: 0.9, tool: -3.0, tool_tokens: -0.027, tools: -51.4, turn: -0.151,
      user_message: 0.137}
    variants:
    - name: claude-3-opus
      model: 3-opus
      prior: {tools: 530.0, choice_forced: -249.0, choice_named: -249.0}
      fit: framing
      fitted: {no_system: 2.1, preamble_alone: 0.1, request: -1.3, system: -2.2, tool: 0.1, tool_tokens: 0.003,
        tools: 56.1}
    - name: claude-3-sonnet
      model: 3-sonnet
      prior: {tools: 159.0, choice_forced: 76.0, choice_named: 76.0}
      fit: framing
      fitted: {argument: 0.423, assistant_message: 0.106, call: 1.7, call_name: 0.038, preamble_alone: 0.1,
        request: -0.5, result: 1.7, tool: 0.1, tool_tokens: -0.002, tools: 63.1, turn: 0.053,
        user_message: 0.105}
    - name: claude-3-haiku
      model: haiku
      prior: {tools: 264.0, choice_forced: 76.0, choice_named: 76.0}
      fit: framing
      fitted: {argument: 0.528, assistant_message: -0.51, call: 2.1, call_name: 0.024, choice_named: -8.9,
        no_system: 1.0, preamble_alone: -1.3, request: -1.4, result: 2.1, system: -1.0, tool: -2.1,
        tool_tokens: 0.031, tools: 55.0, turn: -0.095, user_message: 0.244}
  - name: claude-4
    model: ^claude-(3-7|(sonnet|opus)-4(-[01])?($|\D*$))
    fit: framing
    fitted: {argument: -0.469, assistant_message: -0.056, call: 1.0, call_name: 0.085, choice_forced: -48.1,
      choice_named: -56.6, choice_none: 2.2, no_system: 0.5, parallel_call: 3.6, parallel_calls: 1.8,
      preamble_alone: 1.2, reasoning: 1.6, request: -0.4, result: 1.0, system: -0.5, thinking: 15.2,
      tool: -1.1, tool_tokens: -0.036, tools: -35.4, turn: -0.028, user_message: -0.057}
  - name: claude-4.5
    model: ^claude-\w+-4-[56]
    fit: framing
    fitted: {assistant_message: -0.628, call: 2.3, call_name: -0.033, choice_forced: 37.5, choice_named: 55.4,
      choice_none: 4.9, citations: 106.8, no_system: 0.8, parallel_call: -0.2, parallel_calls: -0.9,
      preamble_alone: -0.4, reasoning: -1.1, request: -0.7, result: 2.3, schema: -12.9, schema_tokens: 0.15,
      system: -0.8, system_message: 0.315, thinking: 14.9, tool: 0.1, tool_message: -0.059, tool_tokens: -0.031,
      tools: 147.4, turn: -0.241, user_message: 0.087}
    variants:
    - name: claude-4.6
      model: opus|4-6
      style: {replay: all}
      fit: framing
      fitted: {argument: -0.24, assistant_message: 0.206, call: 0.3, call_name: 0.041, choice_named: -9.8,
        choice_none: -27.2, citations: 23.6, no_system: -1.4, parallel_call: 3.1, parallel_calls: 1.0,
        preamble_alone: -0.9, reasoning: -1.9, request: 1.0, result: 0.3, schema_tokens: 0.065,
        system: 1.4, system_message: 0.322, thinking: -12.0, tool: -3.8, tool_message: -0.059,
        tool_tokens: 0.064, tools: 3.3, turn: 0.104, user_message: 0.33}
  - name: claude-4.7
    note: The tokenizer of Opus 4.7 and later, which makes about a third more of the same text.
    style: {replay: all, scripts: claude-4.7}
    prior: {tokens: 1.55, wide_bytes: 0.1}
    fitted: {argument: 0.309, assistant_message: -0.152, call: -1.3, call_name: -0.011, capitals: -0.004,
      characters: -0.003, choice_forced: 66.0, choice_named: 49.4, choice_none: -9.8, citations: 342.9,
      digits: -0.03, mark_then_letter: -0.007, mark_then_newline: -0.006, newlines: -0.009, no_system: -0.5,
      preamble_alone: 1.1, reasoning: -0.5, result: -1.3, schema: 23.0, schema_tokens: 0.007,
      sealed: -0.001, system: 0.5, system_message: 0.293, thinking: -15.9, tokens: -0.024, tool: -1.8,
      tool_tokens: -0.027, tools: -62.8, turn: -0.076, user_message: -0.122}
    least_margin: 0.1
    margin: [0.1, 141]
    variants:
    - name: claude-opus-4.7
      model: opus-4-7
      fit: framing
      fitted: {assistant_message: 0.355, choice_forced: 193.1, no_system: 7.6, request: 21.9,
        schema: -20.0, schema_tokens: -0.015, system: -6.7, thinking: -26.4, tool: 0.3, tool_tokens: 0.018,
        tools: 193.1, turn: 0.191, user_message: 0.409}
    - name: claude-sonnet-5
      model: sonnet
      fit: framing
      fitted: {argument: 0.313, assistant_message: -0.218, call: -1.8, call_name: -0.02, choice_forced: -4.1,
        choice_named: 49.4, citations: 31.9, no_system: 0.2, preamble_alone: 0.7, reasoning: -0.5,
        result: -1.8, sealed: -0.001, system: -0.2, thinking: 0.8, tool: -1.6, tool_tokens: -0.013,
        tools: 70.0, turn: -0.109, user_message: -0.217}
- name: gemini
  note: Digits are single tokens. Schemas, calls and results are counted without JSON's syntax.
  family: [gemini]
  style: {tools: leaves, response_schema: leaves, arguments: leaves, reasoning_text: text, envelope: 80,
    scripts: gemini}
  prior: {digits: 0.6, newlines: 0.5, wide_bytes: 0.06, request: 0.0, system_message: 1.0, user_message: 1.0,
    assistant_message: 1.0, tool_message: 1.0, call: 2.0, result: 2.0, tools: 0.0, tool: 2.0,
    reasoning: 0.0}
  fitted: {argument: 0.23, assistant_message: -0.077, call: 3.4, call_name: 0.126, capitals: -0.035,
    characters: 0.025, choice_forced: 4.3, choice_none: 3.7, digits: 0.188, letter_then_mark: 0.542,
    mark_then_letter: 0.507, mark_then_newline: 0.352, newlines: 0.14, parallel_call: 2.7, parallel_calls: 1.5,
    preamble_alone: -1.7, reasoning: 1.5, request: 0.8, result: 3.4, result_leaf: -0.134, schema: -4.9,
    schema_leaf: 0.314, schema_tokens: -0.796, sealed: -0.055, space_then_digit: 0.183, system: 0.1,
    system_message: -1.11, tokens: -0.371, tool: -2.8, tool_leaf: 0.85, tool_message: 0.807, tool_tokens: -0.059,
    tools: 2.3, turn: 0.018, user_message: -0.756, words: 0.199}
  least_margin: 0.06
  margin: [0.06, 82]
  variants:
  - name: gemini-2.0
    model: ^gemini-(1|2\.0)
    fit: framing
    fitted: {argument: -1.94, assistant_message: 0.067, call: -1.9, call_name: -0.133, choice_forced: -5.0,
      no_system: 0.2, parallel_call: 1.5, parallel_calls: 0.8, preamble_alone: 2.8, reasoning: -1.2,
      result: -1.9, result_leaf: -0.849, schema: -10.2, schema_leaf: 0.772, schema_tokens: -0.438,
      system: -0.2, system_message: 0.052, tool_leaf: -1.118, tool_message: 0.725, tool_tokens: 0.016,
      tools: -2.3, turn: 0.034, user_message: -0.717}
  - name: gemini-2.5
    model: ^gemini-2
    fitted: {argument: 1.207, assistant_message: 0.308, call: 0.9, call_name: 0.175, capitals: 0.026,
      characters: -0.002, digits: 0.016, letter_then_mark: -0.006, mark_then_letter: 0.027, mark_then_newline: 0.013,
      newlines: 0.016, no_system: -0.4, parallel_call: -1.7, parallel_calls: -0.2, preamble_alone: 3.3,
      reasoning: 1.9, result: 0.9, result_leaf: 0.045, schema: 4.1, schema_leaf: -0.293, schema_tokens: -0.253,
      sealed: -0.105, space_then_digit: 0.006, system: 0.4, system_message: -0.248, tokens: 0.016,
      tool: -1.0, tool_leaf: 0.344, tool_message: 0.082, tool_tokens: -0.039, tools: 5.0, turn: 0.154,
      user_message: 0.395, words: -0.004}
  - name: gemini-3
    fitted: {argument: 0.963, assistant_message: -0.452, call: 4.4, call_name: 0.083, capitals: -0.022,
      characters: 0.005, choice_forced: 8.3, choice_none: 4.6, digits: 0.013, letter_then_mark: 0.055,
      mark_then_letter: 0.014, mark_then_newline: 0.017, newlines: -0.003, no_system: 0.1, parallel_call: 2.9,
      parallel_calls: 1.0, preamble_alone: -7.8, reasoning: 0.8, request: 0.7, result: 4.4, result_leaf: 0.669,
      schema_leaf: -0.165, schema_tokens: -0.105, sealed: 0.049, space_then_digit: 0.015, system_message: -0.914,
      tokens: -0.043, tool: -1.6, tool_leaf: 1.624, tool_tokens: -0.036, turn: -0.17, user_message: -0.434,
      wide_bytes: -0.0, words: 0.056}
    variants:
    - name: gemini-3.5
      model: ^gemini-(3\.[5-9]|[4-9])|latest
      style: {replay: all}
      fit: framing
      fitted: {argument: -0.517, assistant_message: 0.255, call: 3.4, call_name: 0.05, choice_forced: 19.8,
        choice_none: 4.6, no_system: -0.1, reasoning: -0.4, result: 3.4, result_leaf: 0.393, schema: 13.3,
        schema_leaf: -0.307, schema_tokens: -0.013, sealed: 0.043, system: 0.1, tool: 2.7, tool_leaf: -0.889,
        tool_tokens: -0.036, tools: 14.0, turn: 0.127, user_message: 0.268}
- name: gemma
  note: Like Qwen and the families after it, this was recorded on small prompts, so their text
    weights stay at what their tokenizers imply.
  family: [gemma]
  style: {scripts: gemma}
  prior: {digits: 0.65, newlines: 0.6, mark_then_letter: 0.6}
  fit: framing
  fitted: {choice_forced: 51.8, preamble_alone: -0.4, request: 1.2, schema: -62.6, schema_tokens: -0.031,
    thinking: 7.2, tool: -0.3, tool_tokens: -0.011, tools: -160.1, user_message: 0.189}
  least_margin: 0.09
  margin: [0.09, 147]
- name: deepseek
  family: [deepseek]
  style: {arguments: parameters, scripts: deepseek}
  prior: {tokens: 1.04, request: 2.0, system_message: 0.0, user_message: 1.0, assistant_message: 2.0,
    tools: 200.0, call: 25.0, argument: 12.0, result: 10.0}
  fitted: {argument: 0.384, assistant_message: -0.31, call: -1.0, call_name: -0.073, capitals: 0.119,
    characters: 0.031, choice_forced: -38.6, choice_named: -21.5, choice_none: -168.2, digits: -0.055,
    letter_then_mark: 0.07, mark_then_letter: 0.066, mark_then_newline: -0.555, newlines: 0.164,
    parallel_call: -2.5, parallel_calls: -1.3, preamble_alone: 2.4, reasoning: 5.9, request: 0.8,
    result: -1.0, schema: 6.4, space_then_digit: -0.457, system_message: -0.059, thinking: 0.6,
    tokens: -0.098, tool: -5.4, tool_message: -0.061, tool_tokens: -0.151, tools: 36.1, turn: -0.039,
    user_message: -0.158, wide_bytes: -0.005, words: -0.117}
  least_margin: 0.04
  margin: [0.04, 79]
  variants:
  - name: deepseek-r1
    model: r1|v3($|-|\.1)
    style: {arguments: json}
    prior: {tools: 100.0, call: 8.0}
    fit: framing
    fitted: {assistant_message: -0.154, choice_forced: -77.2, no_system: 0.7, preamble_alone: -0.1,
      request: -1.4, system: -0.8, system_message: -0.047, tool: -0.1, tool_tokens: -0.004, tools: -77.2,
      turn: -0.04}
  - name: deepseek-v4
    model: v[4-9]|flash|pro
    style: {replay: tools}
    fit: framing
    fitted: {argument: 2.956, assistant_message: 0.566, call: 11.8, call_name: 0.071, choice_forced: 38.6,
      choice_named: -21.5, choice_none: -168.2, no_system: 0.3, preamble_alone: 2.6, reasoning: -0.6,
      result: 11.8, schema: 6.4, system: -0.3, thinking: 0.6, tool: 0.7, tool_message: 0.739,
      tool_tokens: 0.029, tools: -9.2, turn: 0.359, user_message: -0.16}
- name: qwen
  note: Up to Qwen 3 the vocabulary extends cl100k_base, with single digits.
  family: [qwen]
  style: {scripts: qwen, tokenizer: cl100k_base}
  prior: {tokens: 1.0, digits: 0.62, system_message: 5.0, user_message: 5.0, assistant_message: 5.0,
    tool_message: 5.0, tools: 80.0, tool: 10.0, schema_tokens: -1.0}
  fit: framing
  fitted: {argument: 0.295, assistant_message: -0.075, call: -0.9, call_name: -0.012, choice_forced: 11.0,
    choice_named: 2.2, choice_none: -155.2, parallel_call: -1.8, parallel_calls: -0.9, preamble_alone: 2.4,
    reasoning: 0.6, schema_tokens: -0.049, thinking: -0.9, tool: 1.1, tool_tokens: -0.04, tools: -13.1,
    turn: -0.037, user_message: -0.024}
  least_margin: 0.09
  margin: [0.09, 123]
  variants:
  - name: qwen-3.5
    model: qwen-?(3[.-][5-9](?![\db])|3-coder|[4-9](?![\db]))
    style: {arguments: parameters, scripts: typical, tokenizer: o200k_base}
    prior: {tools: 200.0, argument: 8.0, newlines: 0.3, tokens: 1.01}
    fit: framing
    fitted: {argument: 0.295, assistant_message: 0.11, call: 1.2, call_name: 0.013, choice_forced: -16.9,
      choice_named: -58.6, choice_none: -140.0, no_system: 0.1, preamble_alone: 0.3, request: 1.9,
      result: 1.2, schema: -4.9, thinking: 37.3, tool_message: 0.074, tool_tokens: 0.026, tools: 19.7,
      turn: 0.056, user_message: 0.052}
- name: mistral
  family: [mistral]
  style: {replay: all, scripts: mistral}
  prior: {tokens: 1.03, digits: 0.62, wide_bytes: 0.08, request: 1.0, system_message: 2.0, user_message: 2.0,
    assistant_message: 1.0, tool_message: 2.0, tools: 2.0, tool: 10.0, call: 3.0, schema_tokens: -1.0}
  fit: framing
  fitted: {assistant_message: 0.13, call: 4.1, call_name: 0.046, choice_named: -29.2, choice_none: -14.9,
    no_system: -0.9, preamble_alone: -1.8, reasoning: -0.7, request: 0.8, result: 4.1, schema_tokens: -0.076,
    system: 0.9, system_message: 0.057, thinking: 10.4, tool: -1.7, tool_message: 0.256, tool_tokens: 0.004,
    tools: 3.5, turn: 0.065, user_message: -0.124}
  least_margin: 0.09
  margin: [0.09, 87]
- name: llama
  note: Llama 3 extends cl100k_base, mostly for other languages than English.
  family: [llama]
  style: {tokenizer: cl100k_base, scripts: llama-3}
  prior: {request: 5.0, system_message: 5.0, user_message: 5.0, assistant_message: 5.0, tool_message: 5.0,
    tools: 120.0, tool: 30.0}
  fit: framing
  fitted: {assistant_message: -0.257, call: -0.5, call_name: -0.013, choice_forced: -15.7, choice_named: 6.6,
    choice_none: -148.2, no_system: 8.9, preamble_alone: -0.5, request: 16.0, result: -0.5, schema: -13.5,
    schema_tokens: -0.705, system: -8.3, system_message: -0.853, tool_message: 0.048, tool_tokens: 0.009,
    tools: -11.2, turn: -0.119, user_message: -0.265}
  least_margin: 0.09
  margin: [0.09, 542]
  variants:
  - name: llama-4
    model: llama-?4
    style: {tokenizer: o200k_base, scripts: llama-4}
    fit: framing
    fitted: {assistant_message: -0.116, call: -0.5, call_name: -0.013, choice_forced: -72.9, choice_named: -137.8,
      choice_none: -552.0, no_system: 0.7, preamble_alone: 0.7, request: 18.6, result: -0.5, tool: 0.5,
      tool_message: 0.048, tools: 464.3, turn: -0.046, user_message: -0.118}
- name: grok
  family: [grok]
  prior: {tools: 200.0}
  fit: framing
  fitted: {choice_forced: -53.0, choice_named: -52.4, choice_none: -49.5, no_system: 4.7, preamble_alone: 1.2,
    request: 121.2, schema: -19.6, schema_tokens: -0.023, system: 0.2, thinking: -1.6, tool: -0.2,
    tool_tokens: -0.027, tools: -114.7, turn: 0.074, user_message: 0.17}
  least_margin: 0.09
  margin: [0.09, 184]
- name: nova
  family: [nova]
  prior: {tokens: 1.03, digits: 0.6, wide_bytes: 0.1, tools: 350.0, call: 25.0, result: 15.0}
  fit: framing
  fitted: {assistant_message: -0.255, call: -4.2, call_name: -0.072, choice_forced: 2.2, no_system: -0.1,
    parallel_call: -4.9, parallel_calls: -2.5, preamble_alone: -1.4, request: -6.8, result: -4.2,
    system: -0.2, tool: -1.3, tool_tokens: -0.098, tools: -6.3, turn: -0.132, user_message: -0.272}
  least_margin: 0.09
  margin: [0.09, 174]
- name: glm
  family: [glm]
  prior: {digits: 0.2, tools: 100.0}
  fit: framing
  fitted: {assistant_message: -0.17, call: -1.4, call_name: -0.016, choice_forced: 9.5, choice_none: -173.5,
    no_system: 1.0, preamble_alone: 0.8, reasoning: -2.4, request: 3.7, result: -1.4, schema: -42.9,
    schema_tokens: -0.008, system: -0.9, thinking: 0.5, tool_message: -0.089, tools: -20.1, turn: -0.082,
    user_message: -0.357}
  least_margin: 0.09
  margin: [0.09, 50]
- name: kimi
  family: [kimi]
  prior: {tools: 30.0}
  fit: framing
  fitted: {assistant_message: 0.076, call: 1.2, call_name: 0.014, no_system: 0.1, request: 1.8,
    result: 1.2, tools: -27.6, turn: 0.039, user_message: 0.081}
  least_margin: 0.09
  margin: [0.09, 8]
- name: unknown
  note: Priced like the costlier of the known tokenizers, whatever the recorded strangers did.
  style: {replay: all, scripts: unknown}
  prior: {tokens: 1.08, digits: 0.4, newlines: 0.2, wide_bytes: 0.1, tools: 150.0}
  fit: framing
  fitted: {assistant_message: -0.096, call: 0.6, call_name: -0.01, no_system: 1.7, preamble_alone: 0.4,
    reasoning: 1.5, request: -2.5, result: 0.6, schema: -47.2, schema_tokens: -0.03, system: -1.8,
    system_message: -0.11, tool: 0.4, tool_message: 0.224, tool_tokens: 0.082, tools: 266.9, turn: -0.075,
    user_message: -0.368}
  least_margin: 0.2
  margin: [0.2, 409]
