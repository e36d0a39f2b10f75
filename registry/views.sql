-- What users query. These are made again after each migration, and only ever gain columns.
-- A fit's id joins its run, its scenario and replicate if any, and its number.

CREATE OR REPLACE VIEW runs AS
SELECT run_id, kind, coalesce(status, 'running') AS status, started_at, ended_at,
    map_values(seconds)[list_position(map_keys(seconds), 'total')] AS seconds,
    parent_run_id, spec_file, spec_text, overrides, options, settings, model_text, seed,
    data_file, data_sha256, n_subjects, n_observations, code_hash,
    covaria_version, python_version, engine_version, libraries, platform, author
FROM stored_runs LEFT JOIN stored_setups USING (run_id) LEFT JOIN stored_endings USING (run_id);

CREATE OR REPLACE VIEW fits AS
SELECT run_id, concat_ws('-', run_id, scenario, replicate, fit) AS fit_id, status, ofv, attempt,
    seconds, relations, purpose, reason, aic, bic, ofv_error, n_observations, evaluations, message,
    start, reused_from IS NOT NULL AS reused, reused_from, scenario, replicate, procedure,
    variant, structure, terms, edits, undetermined
FROM stored_fits;

CREATE OR REPLACE VIEW structures AS SELECT run_id, structure, model_text FROM stored_structures;

CREATE OR REPLACE VIEW estimates AS
SELECT f.run_id, concat_ws('-', f.run_id, f.scenario, f.replicate, f.fit) AS fit_id, name, value,
    map_values(se)[list_position(map_keys(se), name)] AS se,
    map_values(start)[list_position(map_keys(start), name)] AS start,
    list_contains(fixed, name) AS fixed, f.scenario, f.replicate
FROM (
    SELECT run_id, scenario, replicate, fit, start, fixed,
        unnest(map_keys(estimates)) AS name, unnest(map_values(estimates)) AS value
    FROM stored_fits
) f
LEFT JOIN stored_covariances c ON f.run_id = c.run_id AND f.fit = c.fit
    AND f.scenario IS NOT DISTINCT FROM c.scenario AND f.replicate IS NOT DISTINCT FROM c.replicate;

CREATE OR REPLACE VIEW covariances AS
SELECT run_id, concat_ws('-', run_id, scenario, replicate, fit) AS fit_id, map_keys(se) AS names,
    matrix, condition_number, message, seconds, scenario, replicate
FROM stored_covariances;

CREATE OR REPLACE VIEW models AS
SELECT run_id, role, concat_ws('-', run_id, fit) AS fit_id, spec_text FROM stored_models;

CREATE OR REPLACE VIEW parameters AS
SELECT run_id, role, name, kind, estimate, fixed, label, se, rse, lower, upper,
    transform, back, back_lower, back_upper, shrinkage,
    method, adjusted, adjusted_lower, adjusted_upper
FROM stored_parameters;

CREATE OR REPLACE VIEW candidates AS
SELECT run_id, phase, step, relation, status, ofv, delta_ofv, df, p, decision, critical, log_p,
    concat_ws('-', run_id, scenario, replicate, fit) AS fit_id,
    concat_ws('-', run_id, scenario, replicate, parent_fit) AS parent_fit_id,
    scenario, replicate, procedure,
    CASE WHEN decision = 'failed' THEN 'failed'
        WHEN decision = 'added' OR decision = 'retained' AND delta_ofv >= critical THEN 'selected'
        WHEN delta_ofv > critical THEN 'outranked' ELSE 'not significant' END AS outcome,
    edits
FROM stored_candidates;

CREATE OR REPLACE VIEW decisions AS
SELECT run_id, phase, step, relation, decision, threshold, reason,
    CASE WHEN fit IS NOT NULL THEN concat_ws('-', run_id, scenario, replicate, fit) END AS fit_id,
    scenario, replicate, procedure, edits
FROM stored_decisions;

CREATE OR REPLACE VIEW failures AS
SELECT run_id, concat_ws('-', run_id, scenario, replicate, fit) AS fit_id, cause,
    coalesce(explanation, message) AS message, scenario, replicate, procedure
FROM stored_fits WHERE cause IS NOT NULL
UNION ALL
SELECT run_id, NULL, cause, message, scenario, replicate, procedure FROM stored_failures;

CREATE OR REPLACE VIEW covariates AS
SELECT run_id, covariate, centre, reference, levels, merged, missing FROM stored_covariates;

CREATE OR REPLACE VIEW scenarios AS
SELECT run_id, scenario, label, factors FROM stored_scenarios;

CREATE OR REPLACE VIEW replicates AS
SELECT run_id, scenario, replicate, procedure, selected, status,
    CASE WHEN fit IS NOT NULL THEN concat_ws('-', run_id, scenario, replicate, fit) END AS fit_id,
    seed, seconds, reused_from IS NOT NULL AS reused, reused_from
FROM stored_replicates;

CREATE OR REPLACE VIEW study_metrics AS
SELECT run_id, scenario, procedure, metric, relation, value, mc_se, n FROM stored_metrics;

CREATE OR REPLACE VIEW facts AS SELECT run_id, name, value FROM stored_facts;

CREATE OR REPLACE VIEW subject_facts AS SELECT run_id, name, value FROM stored_subject_facts;

CREATE OR REPLACE VIEW notes AS SELECT run_id, kind, text, added_at, author FROM stored_notes;
