-- Format 1. A released file of this folder never changes: the next format is a new file.
-- No table has a key or an index, which would make each append slower as the registry grows.

CREATE TABLE covaria_registry (format BIGINT NOT NULL, withheld VARCHAR[] NOT NULL);
INSERT INTO covaria_registry VALUES (1, []);

-- The hash chain. A link covers the rows that one segment of a journal added to one table.
CREATE TABLE stored_links (
    link BIGINT, run_id VARCHAR, segment BIGINT, table_name VARCHAR, row_count BIGINT,
    content VARCHAR, recorded_at VARCHAR, digest VARCHAR
);

-- Every other row names its run, its link and its place there, and has a checksum of its own.
CREATE TABLE stored_runs (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    kind VARCHAR, started_at TIMESTAMP, spec_file VARCHAR, spec_text VARCHAR, overrides VARCHAR[],
    covaria_version VARCHAR, python_version VARCHAR, engine_version VARCHAR,
    libraries MAP(VARCHAR, VARCHAR), platform VARCHAR, parent_run_id VARCHAR, options VARCHAR,
    author VARCHAR
);
CREATE TABLE stored_setups (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    key VARCHAR, settings VARCHAR, seed BIGINT, model_text VARCHAR, code_hash VARCHAR,
    data_file VARCHAR, data_sha256 VARCHAR, n_subjects BIGINT, n_observations BIGINT
);
CREATE TABLE stored_endings (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    status VARCHAR, ended_at TIMESTAMP, seconds MAP(VARCHAR, DOUBLE)
);
CREATE TABLE stored_data (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    sha256 VARCHAR, content BLOB
);
CREATE TABLE stored_facts (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    name VARCHAR, value VARCHAR
);
CREATE TABLE stored_covariates (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    covariate VARCHAR, centre DOUBLE, reference VARCHAR, levels VARCHAR[], merged VARCHAR[],
    missing BIGINT
);
CREATE TABLE stored_fits (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    fit BIGINT, status VARCHAR, ofv DOUBLE, aic DOUBLE, bic DOUBLE, relations VARCHAR[],
    start MAP(VARCHAR, DOUBLE), estimates MAP(VARCHAR, DOUBLE), fixed VARCHAR[],
    n_observations BIGINT, n_censored BIGINT, ofv_error DOUBLE, evaluations BIGINT, seconds DOUBLE,
    purpose VARCHAR, attempt BIGINT, reason VARCHAR, message VARCHAR, cause VARCHAR,
    explanation VARCHAR, key VARCHAR, reused_from VARCHAR, scenario BIGINT, replicate BIGINT,
    procedure VARCHAR
);
CREATE TABLE stored_covariances (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    fit BIGINT, se MAP(VARCHAR, DOUBLE), matrix DOUBLE[], condition_number DOUBLE, message VARCHAR,
    seconds DOUBLE, scenario BIGINT, replicate BIGINT
);
CREATE TABLE stored_models (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    role VARCHAR, fit BIGINT, spec_text VARCHAR
);
CREATE TABLE stored_parameters (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    role VARCHAR, name VARCHAR, kind VARCHAR, estimate DOUBLE, fixed BOOLEAN, label VARCHAR,
    se DOUBLE, rse DOUBLE, lower DOUBLE, upper DOUBLE, transform VARCHAR, back DOUBLE,
    back_lower DOUBLE, back_upper DOUBLE, shrinkage DOUBLE
);
CREATE TABLE stored_candidates (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    phase VARCHAR, step BIGINT, relation VARCHAR, status VARCHAR, ofv DOUBLE, delta_ofv DOUBLE,
    df BIGINT, p DOUBLE, decision VARCHAR, fit BIGINT, parent_fit BIGINT, log_p DOUBLE,
    critical DOUBLE, scenario BIGINT, replicate BIGINT, procedure VARCHAR
);
CREATE TABLE stored_decisions (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    phase VARCHAR, step BIGINT, relation VARCHAR, decision VARCHAR, threshold DOUBLE,
    reason VARCHAR, fit BIGINT, scenario BIGINT, replicate BIGINT, procedure VARCHAR
);
CREATE TABLE stored_failures (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    cause VARCHAR, message VARCHAR, scenario BIGINT, replicate BIGINT, procedure VARCHAR
);
CREATE TABLE stored_scenarios (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    scenario BIGINT, label VARCHAR, factors VARCHAR, key VARCHAR
);
CREATE TABLE stored_replicates (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    scenario BIGINT, replicate BIGINT, procedure VARCHAR, status VARCHAR, selected VARCHAR[],
    fit BIGINT, seed VARCHAR, seconds DOUBLE, details VARCHAR, reused_from VARCHAR
);
CREATE TABLE stored_metrics (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    scenario BIGINT, procedure VARCHAR, metric VARCHAR, relation VARCHAR, value DOUBLE,
    mc_se DOUBLE, n BIGINT
);
CREATE TABLE stored_notes (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    kind VARCHAR, text VARCHAR, added_at TIMESTAMP, author VARCHAR
);
