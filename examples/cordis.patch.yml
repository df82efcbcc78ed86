# Backscroll's row in $DSH_HOME/profiles/<profile>/cordis.patch.yml. docs/reference/settings.md lists them all.
- id: backscroll
  config:
    mode: direct
    summary_model: deepseek-official/deepseek-flash
    reasoning_effort: "off"
    threshold_ratio: 0.8
    retain_ratio: 0.16
    excluded_presets: [minimal]
    model_policies:
      # DSH does not list this model, so its window is given here.
      - provider: deepseek-official
        model: my-proxy-model
        context_window: 64000
        max_output_tokens: 8000
