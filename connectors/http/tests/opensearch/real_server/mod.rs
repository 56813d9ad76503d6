//! Against one real node. The sinks have their default settings.

mod documents;
mod load;
mod outages;
mod support;

use std::thread;

use udsink_testkit::SearchNode;

#[test]
#[ignore = "needs OpenSearch: run `.ci/run servers/opensearch`"]
fn on_a_real_server() {
    let mut node = SearchNode::start(SearchNode::QUICK);
    let scenarios: &[fn(&SearchNode)] = &[
        documents::repeats_and_stale_versions_count_as_stored,
        documents::bad_documents_are_diverted,
        documents::a_document_that_contradicts_itself_is_diverted_though_it_comes_first,
        documents::a_data_stream_takes_creates,
        documents::messages_that_differ_only_in_a_header_are_two_documents,
        documents::a_delete_that_may_have_missed_an_older_index_is_diverted,
        documents::a_pipeline_diverts_only_what_it_fails,
        documents::a_pipeline_that_cannot_parse_one_document_diverts_only_that,
        outages::a_wrong_url_holds_the_stream,
        outages::a_missing_routing_value_holds_the_stream,
        outages::a_missing_pipeline_holds_the_stream,
        outages::an_unassigned_shard_holds_only_its_own_documents,
        outages::an_append_only_index_needs_actions_with_no_id,
        |node| outages::a_blocked_index_is_an_outage(node, "closed"),
        |node| outages::a_blocked_index_is_an_outage(node, "read_only"),
        |node| outages::a_blocked_index_is_an_outage(node, "read_only_allow_delete"),
    ];
    // Most of them wait 10 s for the sink to hand a batch back, so they run side by side.
    thread::scope(|scope| {
        for scenario in scenarios {
            let node = &node;
            scope.spawn(move || scenario(node));
        }
    });
    outages::a_shard_limit_holds_the_stream(&node);
    load::requests_shrink_to_fit_the_memory_breaker(&node);
    let tiny_queue = [
        "-Ethread_pool.write.size=1",
        "-Ethread_pool.write.queue_size=1",
    ];
    load::a_restart_under_load_loses_nothing(&mut node, &[SearchNode::QUICK, &tiny_queue].concat());
    load::a_full_write_queue_loses_nothing(&node);
}
